package raft

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// IdentityName is the file that makes a folder a cluster node's.
const IdentityName = "node.json"

// Format is the version of a cluster node's folder.
const Format = 2

// identity is what a node knows of itself before any group has started.
type identity struct {
	// The member's ID is made together with the folder, so a node that loses its disk gets a new one.
	Member
	clusterSpec
	// Founded is set once the node's first groups have their first members.
	Founded bool
	// Contacts are the peer addresses of the other members, through which the node
	// can come back if it loses its log.
	Contacts []string `json:",omitempty"`
	// PeerProgress is how far the node has seen the other members' logs get, by their IDs.
	PeerProgress map[string]peer.Progress `json:",omitempty"`
	// OldCopy is set once a peer has shown that the folder is an old copy.
	OldCopy bool `json:",omitempty"`
	// Removed is set once the node has learnt that it is no longer a member.
	Removed bool `json:",omitempty"`
}

// A clusterSpec holds what is fixed when a cluster is founded.
type clusterSpec struct {
	// Cluster is empty until the node is a member.
	Cluster  string
	Founders []Member
	// Groups is the number that it began with.
	Shards, Groups, Replicas int
	// FromFormat1 is set if the cluster was founded in that format.
	FromFormat1 bool `json:",omitempty"`
	// FormerClusters are those that this one was recovered from. Their members count as removed.
	FormerClusters []FormerCluster `json:",omitempty"`
}

// firstShards returns where each of the first groups begins.
func (c clusterSpec) firstShards() map[int]int {
	first := make(map[int]int)
	for group := range c.Groups {
		first[group] = group * c.Shards / c.Groups
	}
	return first
}

// storedIdentity is the content of the file. Format 1 had no Node, and had the identity's fields beside Format.
type storedIdentity struct {
	Format   int
	Checksum uint32
	Node     json.RawMessage
}

func (s storedIdentity) checksum() uint32 {
	return crc32.ChecksumIEEE(append(strconv.AppendInt(nil, int64(s.Format), 10), s.Node...))
}

type identityFile struct {
	folder  *os.File // locked
	path    string
	mutex   sync.Mutex
	current atomic.Pointer[identity]
}

func lockIdentity(dir string) (*identityFile, error) {
	folder, err := frame.LockFolder(dir)
	if err != nil {
		return nil, err
	}
	f := &identityFile{folder: folder, path: filepath.Join(dir, IdentityName)}
	f.current.Store(new(identity))
	return f, nil
}

var errFormat1 = errors.New("the folder is of format 1")

// load reads the identity, or makes one for a new folder.
func (f *identityFile) load(config Config) error {
	content, err := os.ReadFile(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && (store.Exists(config.Dir) || hasFormat1Groups(config.Dir)):
		return &store.DamageError{Path: f.path, Err: errors.New("missing")}
	case errors.Is(err, fs.ErrNotExist):
		return f.renew(config, nil)
	case err != nil:
		return err
	}
	var stored storedIdentity
	loaded := new(identity)
	switch err := json.Unmarshal(content, &stored); {
	case err == nil && stored.Format == 1 && stored.Node == nil:
		return errFormat1
	case err != nil || stored.Checksum != stored.checksum() || json.Unmarshal(stored.Node, loaded) != nil:
		return &store.DamageError{Path: f.path, Err: frame.ErrDamaged}
	case stored.Format > Format:
		return fmt.Errorf("%s was %w; run the version of Sluice that wrote it, or a later one", f.path, frame.ErrNewer)
	}
	if err := loaded.check(config); err != nil {
		return err
	}
	if f.current.Store(loaded); loaded.Address != config.Address {
		return f.update(func(i *identity) { i.Address = config.Address })
	}
	return nil
}

func (i *identity) check(config Config) error {
	switch {
	case i.Name != config.Name:
		return fmt.Errorf("%s belongs to the node %q; give that name, or another --dir", config.Dir, i.Name)
	case i.Cluster != "" && i.Address != config.Address:
		return fmt.Errorf("the cluster knows this node at %s, not at %s; to move it, start with an empty --dir, and the other nodes will fill it", i.Address, config.Address)
	}
	return nil
}

// renew gives the node a new ID that no cluster knows. If it is given contacts, it will join their
// cluster and never found one.
func (f *identityFile) renew(config Config, contacts []string) error {
	return f.update(func(i *identity) {
		*i = identity{Member: Member{ID: newID(config.Name), Name: config.Name, Address: config.Address}, Contacts: contacts}
	})
}

func newID(name string) string { return name + "-" + strings.ToLower(rand.Text()[:10]) }

func (f *identityFile) get() *identity { return f.current.Load() }

// update returns once the changed identity is on disk.
func (f *identityFile) update(change func(*identity)) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	changed := *f.get()
	change(&changed)
	stored := storedIdentity{Format: Format}
	stored.Node, _ = json.Marshal(changed) // it has only strings, numbers and booleans
	stored.Checksum = stored.checksum()
	content, _ := json.Marshal(stored)

	file, err := os.OpenFile(f.path+frame.PartSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(content, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = errors.Join(os.Rename(file.Name(), f.path), f.folder.Sync())
	}
	if err == nil {
		f.current.Store(&changed)
	}
	return err
}

func (f *identityFile) close() error { return f.folder.Close() }
