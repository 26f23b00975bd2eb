package raft

import (
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/raft/format1"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// In format 1 each shard was a group with a folder of its own, and the roster kept
// the loaded scripts. An upgrade copies each group's entries, vote and snapshot as
// they are, so to Raft it is a restart. The old folders stay untouched until
// node.json has been replaced, so one that is cut short is simply made again.

const format1Roster = "roster"

// format1Identity is what node.json had beside the fields that it still has.
type format1Identity struct {
	identity
	// Hosted lists the shards that have a folder, and Promises is what is left of those that were dropped.
	Hosted   []int
	Promises map[int]struct {
		Term uint64
		Last store.EntryID
	}
}

func format1Folders(dir string) (folders []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if isShard, _ := filepath.Match("shard.[0-9]*", entry.Name()); entry.IsDir() && (isShard || entry.Name() == format1Roster) {
			folders = append(folders, filepath.Join(dir, entry.Name()))
		}
	}
	return folders
}

func hasFormat1Groups(dir string) bool { return len(format1Folders(dir)) > 0 }

func (n *Node) upgrade() error {
	var old format1Identity
	content, err := os.ReadFile(n.identity.path)
	if err == nil {
		err = json.Unmarshal(content, &old)
	}
	if err == nil {
		err = old.check(n.config)
	}
	for _, folder := range store.Folders {
		if err == nil {
			err = os.RemoveAll(filepath.Join(n.config.Dir, folder))
		}
	}
	if err != nil {
		return err
	}
	n.log.Info("upgrading the folder from format 1", "dir", n.config.Dir)
	if old.Founded {
		if err := n.copyFormat1(old); err != nil {
			return fmt.Errorf("cannot upgrade %s: %w. Nothing was lost, and the version that wrote it can still run", n.config.Dir, err)
		}
	}
	old.Groups, old.Address, old.FromFormat1 = old.Shards, n.config.Address, true
	return n.identity.update(func(i *identity) { *i = old.identity })
}

func (n *Node) copyFormat1(old format1Identity) (err error) {
	target, err := store.Open(store.Options{Dir: n.config.Dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore(target)) }()
	for number, promise := range old.Promises {
		// The node may have voted in that term, so it counts as having voted for no candidate there is.
		err = errors.Join(err, target.Log(number).Update(func(s *store.State) {
			s.Term, s.VoteTerm, s.Vote, s.Promised = promise.Term, promise.Term, []byte("-"), promise.Last
		}))
	}
	err = errors.Join(err, format1.CopyRoster(filepath.Join(n.config.Dir, format1Roster), target.Log(rosterNumber)))
	for _, number := range old.Hosted {
		if err == nil {
			err = format1.CopyShard(filepath.Join(n.config.Dir, "shard."+strconv.Itoa(number)), target.Log(number))
		}
	}
	if err == nil {
		err = frame.SyncFolder(n.config.Dir)
	}
	return err
}

// formerScripts are the scripts that the roster of format 1 kept. Nothing adds to
// them any more. Each group's first leader in this format logs them as its own.
type formerScripts struct {
	Scripts map[string][]byte `json:",omitempty"`
}

// formerScriptChange is in the roster's entries of format 1.
type formerScriptChange struct {
	LoadScript   []byte `json:",omitempty"`
	FlushScripts bool   `json:",omitempty"`
}

func (s *formerScripts) applyFormer(change formerScriptChange) error {
	const maxScripts, maxBytes = 4096, 32 << 20
	switch {
	case change.FlushScripts:
		s.Scripts = nil
	case change.LoadScript != nil:
		scripts := map[string][]byte{fmt.Sprintf("%x", sha1.Sum(change.LoadScript)): change.LoadScript}
		maps.Copy(scripts, s.Scripts)
		size := 0
		for _, source := range scripts {
			size += len(source)
		}
		if s.Scripts = scripts; len(scripts) > maxScripts || size > maxBytes {
			return errors.New("too many scripts")
		}
	}
	return nil
}

// formerScripts is replica.Config.FormerScripts.
func (n *Node) formerScripts() (records []byte, known bool) {
	if !n.identity.get().FromFormat1 {
		return nil, true
	}
	if !n.ready.Load() || !n.knowsRoster() {
		return nil, false
	}
	return n.roster.Load().scriptRecords(), true
}

func (s formerScripts) scriptRecords() (records []byte) {
	for _, name := range slices.Sorted(maps.Keys(s.Scripts)) {
		records = (&record.Record{Op: record.Script, Value: s.Scripts[name]}).AppendTo(records)
	}
	return records
}
