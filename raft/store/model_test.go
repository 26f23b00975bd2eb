package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/shard/frame"
)

const modelGroups = 3

// A groupModel is what a group must have.
type groupModel struct {
	// entries are those after the snapshot, which ends at covered.
	covered EntryID
	entries []*raft.Log
	term    uint64
}

func (g *groupModel) last() uint64 { return g.covered.Index + uint64(len(g.entries)) }

// A model makes random changes to a store, and notes what they should leave.
type model struct {
	*Store
	t      *testing.T
	random *rand.Rand
	groups [modelGroups]groupModel
}

func noSync(*os.File) error { return nil }

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	m.open(t.TempDir())
	t.Cleanup(func() { m.journal.Abandon() })
	for group := range m.groups {
		m.groups[group].term = 1
		require.NoError(t, m.Log(group).Update(func(s *State) { s.Hosted, s.Term = true, 1 }))
	}
	return m
}

func (m *model) open(dir string) {
	var err error
	m.Store, err = tryOpen(dir, 0, noSync)
	require.NoError(m.t, err)
}

func contentAt(index uint64) Source {
	return func(sink frame.Sink) (int64, error) { return 0, sink(fmt.Append(nil, "state ", index), 0) }
}

// step makes one change. The last group never takes a snapshot, as if it were stuck.
func (m *model) step() {
	number := m.random.IntN(modelGroups)
	g, log := &m.groups[number], m.Log(number)
	switch choice := m.random.IntN(20); {
	case choice < 12:
		data := bytes.Repeat([]byte{byte(1 + m.random.IntN(255))}, m.random.IntN(3000))
		entry := &raft.Log{Index: g.last() + 1, Term: g.term, Type: raft.LogCommand, Data: append(data, '.')}
		require.NoError(m.t, log.StoreLog(entry))
		g.entries = append(g.entries, entry)
	case choice < 13 && len(g.entries) > 0:
		kept := max(0, len(g.entries)-1-m.random.IntN(3))
		require.NoError(m.t, log.DeleteRange(g.entries[kept].Index, g.last()))
		g.entries, g.term = g.entries[:kept], g.term+1
		require.NoError(m.t, log.SetUint64([]byte(termKey), g.term))
	case choice < 14 && len(g.entries) > 0 && number < modelGroups-1:
		taken := m.random.IntN(len(g.entries))
		end := g.entries[taken]
		require.NoError(m.t, log.Snapshot(end.Index, end.Index, contentAt(end.Index)))
		g.covered, g.entries = EntryID{end.Term, end.Index}, g.entries[taken+1:]
	case choice < 15:
		require.NoError(m.t, m.Checkpoint())
	default:
		m.Maintain()
	}
}

// compare returns an error unless a store has just what the model has.
func (m *model) compare(s *Store) error {
	for number, g := range m.groups {
		log := s.Log(number)
		var content []byte
		covered, err := log.ReadSnapshot(func(records []byte, _ int64) error {
			content = append(content, records...)
			return nil
		})
		if err != nil {
			return err
		}
		if covered != g.covered.Index || covered > 0 && string(content) != fmt.Sprint("state ", covered) {
			return fmt.Errorf("group %d has the snapshot %d, %q, and not %d", number, covered, content, g.covered.Index)
		}
		if last, term := log.lastEntry().Index, log.State().Term; last != g.last() || term != g.term {
			return fmt.Errorf("group %d ends at %d in term %d, and not at %d in term %d", number, last, term, g.last(), g.term)
		}
		for _, want := range g.entries {
			var got raft.Log
			if err := log.Read(want.Index, &got); err != nil {
				return fmt.Errorf("entry %d of group %d: %w", want.Index, number, err)
			}
			if got.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
				return fmt.Errorf("entry %d of group %d differs", want.Index, number)
			}
		}
	}
	return nil
}

// files maps the paths within a folder to their contents.
type files map[string][]byte

func readFiles(t *testing.T, dir string) files {
	found := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return found
}

func (f files) write(t *testing.T, dir string) {
	require.NoError(t, os.RemoveAll(dir))
	for path, content := range f {
		path = filepath.Join(dir, path)
		require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
	}
}

const sectorSize = 512

// cutPower has entries on their way to the disk, of which some sectors arrive. It
// leaves the store open again, with those entries of them that have survived.
func (m *model) cutPower() {
	require.NoError(m.t, m.Sync())
	before, g := readFiles(m.t, m.dir), &m.groups[0]
	unsynced := slices.Clone(g.entries)
	for index := g.last() + 1; index <= g.last()+4; index++ {
		unsynced = append(unsynced, &raft.Log{Index: index, Term: g.term, Data: bytes.Repeat([]byte{'u'}, 700)})
		require.NoError(m.t, errors.Join(m.Log(0).StoreLog(unsynced[len(unsynced)-1]), m.Sync()))
	}
	m.journal.Abandon()
	after := readFiles(m.t, m.dir)
	// The mark is written only once a sync has ended, and none of these has.
	after["log/synced"] = before["log/synced"]
	for _, path := range slices.Sorted(maps.Keys(after)) {
		old := slices.Concat(before[path], make([]byte, len(after[path])+sectorSize))
		for offset := 0; offset < len(after[path]); offset += sectorSize {
			if m.random.IntN(4) == 0 {
				copy(after[path][offset:], old[offset:offset+sectorSize])
			}
		}
	}
	after.write(m.t, m.dir)
	m.open(m.dir)
	kept := int(m.Log(0).lastEntry().Index - g.covered.Index)
	require.GreaterOrEqual(m.t, kept, len(g.entries), "entries that were synced are gone")
	g.entries = unsynced[:kept]
}

func TestAStoreKeepsWhatWasSyncedThroughCheckpointsAndPowerCuts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed)
			for range 12 {
				for range 40 {
					m.step()
				}
				require.NoError(t, m.compare(m.Store))
				m.cutPower()
				require.NoError(t, m.compare(m.Store))
			}
		})
	}
}

// harms are the ways in which a disk damages a file. They return nil for one that is lost.
var harms = map[string]func(content []byte, offset int) []byte{
	"a flipped bit": func(content []byte, offset int) []byte {
		content[offset] ^= 1 << (offset % 8)
		return content
	},
	"a zeroed sector": func(content []byte, offset int) []byte {
		offset -= offset % sectorSize
		clear(content[offset:min(offset+sectorSize, len(content))])
		return content
	},
	"a file cut short": func(content []byte, offset int) []byte { return content[:offset] },
	"a missing file":   func([]byte, int) []byte { return nil },
}

func TestDamageIsNamedUnlessItTouchesNothingThatCounts(t *testing.T) {
	t.Parallel()
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newModel(t, uint64(len(name)))
			for range 150 {
				m.step()
			}
			// This is what a killed process leaves: all is synced, but the mark has yet to be.
			m.Maintain()
			m.step()
			require.NoError(t, m.Sync())
			sound, dir, noticed := readFiles(t, m.dir), t.TempDir(), 0
			paths := slices.DeleteFunc(slices.Sorted(maps.Keys(sound)), func(path string) bool { return len(sound[path]) == 0 })
			for trial := range 12 * len(paths) {
				path, damaged := paths[trial%len(paths)], maps.Clone(sound)
				offset := m.random.IntN(len(bytes.TrimRight(sound[path], "\x00")))
				if damaged[path] = harm(slices.Clone(sound[path]), offset); damaged[path] == nil {
					delete(damaged, path)
				}
				damaged.write(t, dir)
				s, err := tryOpen(dir, 0, noSync)
				if err == nil {
					err = m.compare(s)
					s.journal.Abandon()
				}
				if err != nil {
					noticed++
					require.ErrorAs(t, err, new(*DamageError), "%s at byte %d", path, offset)
					require.ErrorContains(t, err, filepath.Join(dir, path))
				}
			}
			assert.Greater(t, noticed, 4*len(paths))
		})
	}
}
