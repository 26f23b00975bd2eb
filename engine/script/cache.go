package script

import (
	"bytes"
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"fmt"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// A Script is compiled and ready to run.
type Script struct {
	Source string
	// SHA names the script: the SHA-1 of its source, in lower-case hexadecimal.
	SHA string

	flags flags
	// program is nil while only the script's source is kept. See sourceOnly.
	program *lua.Program
	list    *lruList
	place   *list.Element
	// loadedBy and evaluated are the reasons to keep the script: the groups that have loaded it,
	// and whether it has come with EVAL.
	loadedBy  groupSet
	evaluated bool
}

// weight is how many bytes a script counts for in its list: the size of its source, plus some for
// each function. Unusually dense code counts by its compiled size instead, so that a list's memory
// stays within a fixed multiple of its bound.
func (s *Script) weight() int {
	const functionWeight, compiledBytesPerByte = 128, 24
	if s.program == nil {
		return len(s.Source)
	}
	return max(len(s.Source)+functionWeight*s.program.Functions, s.program.Size/compiledBytesPerByte)
}

// An origin says how a script arrived. Each origin has an lruList, so a script evicts only others
// of its own origin.
type origin int

const (
	// evaluated is for a script that came with EVAL.
	evaluated origin = iota
	// loaded is for one that came with SCRIPT LOAD.
	loaded
	// sourceOnly is for a loaded script that others have evicted. Only its source is kept, which
	// takes far less memory, and it is compiled again when it is next used.
	sourceOnly
)

// Bounds on the scripts of each origin, and on their weight in bytes.
const (
	maxEvaluated       = 500
	maxEvaluatedBytes  = 2 << 20
	maxLoaded          = 10_000
	maxLoadedBytes     = 8 << 20
	maxSourceOnlyBytes = 32 << 20
)

type cache struct {
	// bySource lets a repeated EVAL find its script without computing the SHA-1.
	bySource, bySHA map[string]*Script
	lists           [sourceOnly + 1]lruList
}

// An lruList holds the scripts of one origin, with the most recently used first.
type lruList struct {
	scripts              list.List
	bytes                int
	maxScripts, maxBytes int
}

func newCache() cache {
	return cache{
		bySource: map[string]*Script{},
		bySHA:    map[string]*Script{},
		lists: [...]lruList{
			evaluated:  {maxScripts: maxEvaluated, maxBytes: maxEvaluatedBytes},
			loaded:     {maxScripts: maxLoaded, maxBytes: maxLoadedBytes},
			sourceOnly: {maxScripts: maxLoaded, maxBytes: maxSourceOnlyBytes},
		},
	}
}

// Find returns the script with a SHA-1 in any letter case, or nil.
func (e *Engine) Find(sha []byte) *Script {
	script := e.cache.bySHA[string(sha)]
	if script == nil && len(sha) == hex.EncodedLen(sha1.Size) {
		script = e.cache.bySHA[string(bytes.ToLower(sha))]
	}
	if script != nil && script.program == nil {
		// The script has compiled before, so this cannot fail.
		script, _ = e.add([]byte(script.Source), loaded)
	}
	if script != nil {
		script.list.scripts.MoveToFront(script.place)
	}
	return script
}

// Add returns the script with this source, which it compiles and keeps if it is new.
func (e *Engine) Add(source []byte) (*Script, error) {
	script, err := e.add(source, evaluated)
	if err == nil {
		script.evaluated = true
	}
	return script, err
}

func (e *Engine) add(source []byte, origin origin) (script *Script, err error) {
	to := &e.cache.lists[origin]
	script = e.cache.bySource[string(source)]
	switch {
	case script == nil:
		if script, err = e.compile(string(source), origin); err != nil {
			return nil, err
		}
	case script.program == nil:
		loadedBy := script.loadedBy
		if script, err = e.compile(script.Source, loaded); err != nil {
			return nil, err
		}
		script.loadedBy = loadedBy
		to = &e.cache.lists[loaded]
	case origin == loaded && script.list != to:
		e.cache.remove(script)
	default:
		script.list.scripts.MoveToFront(script.place)
		return script, nil
	}
	e.cache.insert(script, to)
	return script, nil
}

func (e *Engine) compile(source string, origin origin) (*Script, error) {
	if len(source) > lua.MaxSourceSize {
		return nil, fmt.Errorf("ERR a script may have at most %d bytes", lua.MaxSourceSize)
	}
	flags, body, err := cutShebang(source)
	if err != nil {
		return nil, err
	}
	var program *lua.Program
	if origin == evaluated {
		program, err = e.templates.Compile(body)
	} else {
		program, err = e.machine.Compile(body, chunkName)
	}
	if err != nil {
		return nil, fmt.Errorf("ERR Error compiling script (new function): %w", err)
	}
	return &Script{Source: source, SHA: shaOf(source), flags: flags, program: program}, nil
}

func shaOf(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}

// insert adds a script to a list, and evicts the oldest ones while the list is over its bounds.
func (c *cache) insert(script *Script, to *lruList) {
	// Two sources can have the same SHA-1, and the newer then replaces the older.
	if sameSHA := c.bySHA[script.SHA]; sameSHA != nil {
		c.remove(sameSHA)
	}
	script.list, script.place = to, to.scripts.PushFront(script)
	to.bytes += script.weight()
	c.bySource[script.Source], c.bySHA[script.SHA] = script, script
	for to.scripts.Len() > to.maxScripts || to.bytes > to.maxBytes {
		oldest := to.scripts.Back().Value.(*Script)
		c.remove(oldest)
		if to == &c.lists[loaded] {
			// The evicted script may be running, so a copy is stored and it is not changed.
			c.insert(&Script{Source: oldest.Source, SHA: oldest.SHA, loadedBy: oldest.loadedBy}, &c.lists[sourceOnly])
		}
	}
}

func (c *cache) remove(script *Script) {
	script.list.scripts.Remove(script.place)
	script.list.bytes -= script.weight()
	delete(c.bySource, script.Source)
	delete(c.bySHA, script.SHA)
}
