package raft

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/replica"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/frame"
)

// A survivor becomes a new cluster, with a new ID. Its new store is made in a
// folder that is named after that ID, and the old one stays untouched until
// node.json has been replaced. So a recovery that is cut short can be made again,
// and one that got as far as node.json is finished by the next start.
const stagingPrefix = "recovered."

// A Recovery says what Recover has kept.
type Recovery struct {
	Self Member
	// Others are the former members that the survivor knew of.
	Others []Member
	// Kept has the groups of which it had a replica, and Lost the shards of all others.
	Kept   []KeptGroup
	Lost   []int
	Shards int
}

// A KeptGroup is a group whose keys a survivor had.
type KeptGroup struct {
	command.Extent
	Keys int
	// LastChange is the time of the last change that the survivor received, or zero if it got none.
	LastChange time.Time
}

// Recover makes the folder of a node that is not running a cluster of one, with
// one group that has all that the node's replicas had. address is where peers will
// reach it, or "" if that stays the same.
func Recover(dir, address string, log *slog.Logger) (_ *Recovery, err error) {
	self, err := ownerOf(dir)
	if err != nil {
		return nil, err
	}
	n := &Node{config: Config{Dir: dir, Name: self.Name, Address: self.Address}, log: log}
	if n.identity, err = lockIdentity(dir); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.identity.close()) }()
	if err := n.loadIdentity(); err != nil {
		return nil, err
	}
	old := n.identity.get()
	if !old.Founded || !store.Exists(dir) {
		return nil, fmt.Errorf("%s has none of a cluster's data", dir)
	}

	self.ID, self.Address = newID(self.Name), cmp.Or(address, self.Address)
	renewed := identity{Member: self, Founded: true, clusterSpec: clusterSpec{
		Cluster: strings.ToLower(rand.Text()[:16]), Founders: []Member{self}, Shards: old.Shards, Groups: 1, Replicas: old.Replicas,
	}}
	recovery, err := n.stage(renewed)
	if err != nil {
		return nil, errors.Join(err, n.adoptStaged())
	}
	former := FormerCluster{ID: old.Cluster, Survivor: old.ID}
	for _, member := range recovery.Others {
		former.Addresses = append(former.Addresses, member.Address)
	}
	renewed.FormerClusters = append(slices.Clone(old.FormerClusters), former)
	if err := n.identity.update(func(i *identity) { *i = renewed }); err != nil {
		return nil, err
	}
	return recovery, n.adoptStaged()
}

// ownerOf returns the node that a folder belongs to, in any format.
func ownerOf(dir string) (Member, error) {
	var stored struct {
		Member
		Node Member
	}
	path := filepath.Join(dir, IdentityName)
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Member{}, fmt.Errorf("%s is not the folder of a cluster's node: it has no %s", dir, IdentityName)
	case err == nil && json.Unmarshal(content, &stored) != nil:
		err = &store.DamageError{Path: path, Err: frame.ErrDamaged}
	}
	return cmp.Or(stored.Node, stored.Member), err
}

// stage loads all that the node has, and writes it as the store of a new cluster.
func (n *Node) stage(renewed identity) (_ *Recovery, err error) {
	old, err := store.Open(store.Options{Dir: n.config.Dir})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, closeStore(old)) }()
	if err := (&rosterGroup{node: n, log: old.Log(rosterNumber)}).salvage(); err != nil {
		return nil, err
	}
	recovery := &Recovery{Self: renewed.Member, Shards: renewed.Shards}
	recovery.Others = slices.DeleteFunc(slices.Clone(n.roster.Load().Members), func(m Member) bool { return m.ID == n.ID() })

	n.shards = shard.NewClusterSet(renewed.Shards, memory.NewBudget(math.MaxInt64))
	config := (&host{node: n}).replicaConfig()
	config.FormerScripts = func() ([]byte, bool) { return n.roster.Load().scriptRecords(), true }
	var salvaged []*replica.Replica
	for _, log := range old.Logs() {
		if !log.State().Hosted || log.Group() == rosterNumber {
			continue
		}
		loaded, err := replica.Salvage(config, log)
		if err != nil {
			return nil, err
		}
		defer func() { _ = loaded.Close() }()
		salvaged = append(salvaged, loaded)
	}
	recovery.account(salvaged, n.shards)

	return recovery, writeFirstStore(filepath.Join(n.config.Dir, stagingPrefix+renewed.Cluster), renewed, func(sink frame.Sink) error {
		for _, loaded := range salvaged {
			if err := loaded.Scan(context.Background(), sink); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Recovery) account(salvaged []*replica.Replica, shards *shard.Set) {
	held := make([]bool, r.Shards)
	for _, loaded := range salvaged {
		kept := KeptGroup{Extent: loaded.Extent(), LastChange: loaded.LastChange()}
		for number := kept.First; number < kept.End; number++ {
			kept.Keys, held[number] = kept.Keys+shards.KeysIn(number), true
		}
		r.Kept = append(r.Kept, kept)
	}
	for number := range held {
		if !held[number] {
			r.Lost = append(r.Lost, number)
		}
	}
}

func writeFirstStore(dir string, self identity, scan func(frame.Sink) error) (err error) {
	target, err := store.Open(store.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore(target), frame.SyncFolder(filepath.Dir(dir))) }()
	voters := []group.Peer{self.peer()}
	if err := foundRoster(target, voters); err != nil {
		return err
	}
	return foundGroup(target.Log(0), command.Extent{End: self.Shards}, voters, scan)
}

func closeStore(s *store.Store) error {
	_, err := s.Close()
	return err
}

// adoptStaged puts the store that was staged for the node's cluster in place of
// its old one, if there is one. It deletes any that was staged for another.
func (n *Node) adoptStaged() error {
	dir := n.config.Dir
	for _, folder := range store.Folders {
		staged, target := filepath.Join(dir, stagingPrefix+n.identity.get().Cluster, folder), filepath.Join(dir, folder)
		if _, err := os.Stat(staged); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := cmp.Or(os.RemoveAll(target), os.Rename(staged, target), frame.SyncFolder(dir)); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagingPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
