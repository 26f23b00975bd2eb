package group

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// stateMachine is a Machine as the library sees it.
type stateMachine struct{ machine Machine }

func (m stateMachine) Apply(entry *raft.Log) any {
	return m.machine.Apply(entry.Index, entry.Term, entry.Data)
}

// Restore has no use for the content, since the machine reads the same from its log.
func (m stateMachine) Restore(io.ReadCloser) error { return m.machine.Restore() }

func (stateMachine) Snapshot() (raft.FSMSnapshot, error) {
	return nil, errors.New("the library is not meant to take snapshots")
}
