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
	// program is nil while the script is dormant.
	program *lua.Program
	shelf   *shelf
	place   *list.Element
	// A script is kept while groups have it loaded, or else for a while if it has come with EVAL.
	loadedBy  groupSet
	evaluated bool
}

// weight is what a script counts for on its shelf: its source, with more for each
// function. Unusually dense code counts by its compiled size instead, so that a
// shelf's memory stays within a fixed multiple of its bound.
func (s *Script) weight() int {
	const functionWeight, compiledBytesPerByte = 128, 24
	if s.program == nil {
		return len(s.Source)
	}
	return max(len(s.Source)+functionWeight*s.program.Functions, s.program.Size/compiledBytesPerByte)
}

// An origin says how a script arrived. Scripts push out only those of their own origin.
type origin int

const (
	// evaluated is for a script that came with EVAL.
	evaluated origin = iota
	// loaded is for one that came with SCRIPT LOAD.
	loaded
	// dormant is for a loaded one that others have pushed out. Only its source is
	// kept, which takes far less memory, and it is compiled again when it is next used.
	dormant
)

// Bounds on the scripts of each origin, and on their weight in bytes.
const (
	maxEvaluated      = 500
	maxEvaluatedBytes = 2 << 20
	maxLoaded         = 10_000
	maxLoadedBytes    = 8 << 20
	maxDormantBytes   = 32 << 20
)

type cache struct {
	// bySource spares a repeated EVAL its SHA-1.
	bySource, bySHA map[string]*Script
	shelves         [dormant + 1]shelf
}

// A shelf holds the scripts of one origin, the most recently used first.
type shelf struct {
	scripts              list.List
	bytes                int
	maxScripts, maxBytes int
}

func newCache() cache {
	return cache{
		bySource: map[string]*Script{},
		bySHA:    map[string]*Script{},
		shelves: [...]shelf{
			evaluated: {maxScripts: maxEvaluated, maxBytes: maxEvaluatedBytes},
			loaded:    {maxScripts: maxLoaded, maxBytes: maxLoadedBytes},
			dormant:   {maxScripts: maxLoaded, maxBytes: maxDormantBytes},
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
		script, _ = e.add([]byte(script.Source), loaded) // it has compiled before
	}
	if script != nil {
		script.shelf.scripts.MoveToFront(script.place)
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
	to := &e.cache.shelves[origin]
	switch script = e.cache.bySource[string(source)]; {
	case script == nil:
		if script, err = e.compile(string(source), origin); err != nil {
			return nil, err
		}
	case script.program == nil:
		loadedBy := script.loadedBy
		if script, err = e.compile(script.Source, loaded); err != nil {
			return nil, err
		}
		script.loadedBy, to = loadedBy, &e.cache.shelves[loaded]
	case origin == loaded && script.shelf != to:
		e.cache.remove(script)
	default:
		script.shelf.scripts.MoveToFront(script.place)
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

// insert is the only way in.
func (c *cache) insert(script *Script, to *shelf) {
	if twin := c.bySHA[script.SHA]; twin != nil { // SHA-1 has known collisions
		c.remove(twin)
	}
	script.shelf, script.place = to, to.scripts.PushFront(script)
	to.bytes += script.weight()
	c.bySource[script.Source], c.bySHA[script.SHA] = script, script
	for to.scripts.Len() > to.maxScripts || to.bytes > to.maxBytes {
		oldest := to.scripts.Back().Value.(*Script)
		if c.remove(oldest); to == &c.shelves[loaded] {
			// It may be running, so it stays as it is.
			c.insert(&Script{Source: oldest.Source, SHA: oldest.SHA, loadedBy: oldest.loadedBy}, &c.shelves[dormant])
		}
	}
}

func (c *cache) remove(script *Script) {
	script.shelf.scripts.Remove(script.place)
	script.shelf.bytes -= script.weight()
	delete(c.bySource, script.Source)
	delete(c.bySHA, script.SHA)
}
