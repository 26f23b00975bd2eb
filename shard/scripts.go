package shard

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/script"
)

// A scriptStore is a node's scripts. Its lock is taken after any shards, and is not held while a script runs.
type scriptStore struct {
	mutex  sync.Mutex
	engine *script.Engine
	// flushes counts the times that scripts were forgotten on request.
	flushes atomic.Int64
}

func newScriptStore() scriptStore { return scriptStore{engine: script.NewEngine(logForScript)} }

// logForScript takes Redis's levels: debug, verbose, notice and warning.
func logForScript(level int, message string) {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	slog.Log(context.Background(), levels[level], "a script logged", "text", message)
}

// groupScripts are the scripts as one group sees them.
type groupScripts struct {
	*scriptStore
	group int
}

func (s *groupScripts) Add(source []byte) (*script.Script, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.engine.Add(source)
}

func (s *groupScripts) Load(source []byte) (sha string, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	loaded, err := s.engine.Load(source, s.group)
	if err != nil {
		return "", err
	}
	return loaded.SHA, nil
}

func (s *groupScripts) Find(sha []byte) *script.Script {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found := s.engine.Find(sha); found != nil && found.KnownTo(s.group) {
		return found
	}
	return nil
}

func (s *groupScripts) FindEvaluated(sha []byte) []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found := s.engine.Find(sha); found != nil && found.Evaluated() {
		return []byte(found.Source)
	}
	return nil
}

func (s *groupScripts) Flush() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.engine.Flush(s.group)
	s.flushes.Add(1)
}

func (s *scriptStore) ForgetEvaluated() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.engine.ForgetEvaluated()
	s.flushes.Add(1)
}

func (s *groupScripts) loaded() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Collect(s.engine.Loaded(s.group))
}

// batchScripts is the command.Scripts of one batch. A batch mostly repeats one
// script, and remembers it so that the cores do not queue for the store's lock.
type batchScripts struct {
	*groupScripts
	named, added recentScript
	// slowSteps adds up the steps of the batch's slow scripts.
	slowSteps int
}

// A recentScript is good for one group, until the next flush.
type recentScript struct {
	*script.Script
	group   int
	flushes int64
}

func (s *batchScripts) isFresh(r *recentScript) bool {
	return r.Script != nil && r.group == s.group && r.flushes == s.flushes.Load()
}

func (s *batchScripts) Find(sha []byte) *script.Script {
	if r := &s.named; !s.isFresh(r) || r.SHA != string(sha) {
		r.group, r.flushes = s.group, s.flushes.Load()
		r.Script = s.groupScripts.Find(sha)
	}
	return s.named.Script
}

func (s *batchScripts) Add(source []byte) (_ *script.Script, err error) {
	if r := &s.added; !s.isFresh(r) || r.Source != string(source) {
		r.group, r.flushes = s.group, s.flushes.Load()
		r.Script, err = s.groupScripts.Add(source)
	}
	return s.added.Script, err
}

var idleInterpreters = sync.Pool{New: func() any { return script.NewInterpreter(logForScript) }}

func (s *batchScripts) Run(found *script.Script, invocation script.Invocation) (steps int, err error) {
	interpreter := idleInterpreters.Get().(*script.Interpreter)
	err = interpreter.Run(found, invocation)
	steps = interpreter.LastSteps()
	if steps >= slowSteps {
		s.slowSteps += steps
	}
	idleInterpreters.Put(interpreter)
	return steps, err
}

func (s *batchScripts) reset() { s.named.Script, s.added.Script, s.slowSteps = nil, nil, 0 }

// loggedScripts takes the scripts that are in a log. An earlier release may have
// accepted one that this one does not, and that must not keep the keys from loading.
type loggedScripts struct{ *groupScripts }

func (s loggedScripts) Load(source []byte) (sha string, _ error) {
	sha, err := s.groupScripts.Load(source)
	if err != nil {
		slog.Warn("dropping a loaded script that this release cannot compile", "cause", err)
	}
	return sha, nil
}
