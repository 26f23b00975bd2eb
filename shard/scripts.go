package shard

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/sluicedb/sluice/engine/script"
)

// A scriptStore is a node's scripts and their interpreter. Its lock is taken after any shards.
type scriptStore struct {
	mutex  sync.Mutex
	engine *script.Engine
}

func newScriptStore() scriptStore { return scriptStore{engine: script.NewEngine(logForScript)} }

// logForScript takes Redis's levels: debug, verbose, notice and warning.
func logForScript(level int, message string) {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	slog.Log(context.Background(), levels[level], "a script logged", "text", message)
}

// groupScripts is the command.Scripts of one group.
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
}

func (s *scriptStore) ForgetEvaluated() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.engine.ForgetEvaluated()
}

func (s *groupScripts) Run(found *script.Script, invocation script.Invocation) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.engine.Run(found, invocation)
}

func (s *groupScripts) loaded() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Collect(s.engine.Loaded(s.group))
}
