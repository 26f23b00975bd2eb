package journal

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/shard/frame"
)

const sectorSize = 64 // small, so that most frames can tear

// A disk knows what a power cut would leave of a folder's files. It assumes that
// a snapshot survives whole, because one is synced before it gets its name.
type disk struct {
	t       *testing.T
	random  *rand.Rand
	dir     string
	files   []*diskFile
	failing bool
}

type diskFile struct {
	identity os.FileInfo
	// stored is what is on the disk, and clean is what the system believes to be there. They differ after a failed sync.
	stored, clean []byte
}

func (d *disk) find(file *os.File) (_ *diskFile, cached []byte) {
	info, err := file.Stat()
	require.NoError(d.t, err)
	cached = make([]byte, info.Size())
	_, err = file.ReadAt(cached, 0)
	require.NoError(d.t, err)
	if i := slices.IndexFunc(d.files, func(f *diskFile) bool { return os.SameFile(f.identity, info) }); i >= 0 {
		return d.files[i], cached
	}
	// While a file is open, no other can get its identity.
	held, err := syscall.Dup(int(file.Fd()))
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = syscall.Close(held) })
	found := &diskFile{identity: info}
	if filepath.Base(file.Name()) == markName {
		found.stored, found.clean = cached, cached // it is synced when it is made
	}
	d.files = append(d.files, found)
	return found, cached
}

// writtenBack returns the stored file with those of its dirty sectors for which reaches is true.
func (f *diskFile) writtenBack(cached []byte, reaches func() bool) []byte {
	size := max(len(cached), len(f.stored), len(f.clean))
	padded := func(data []byte) []byte { return append(slices.Clone(data), make([]byte, size-len(data))...) }
	result, clean := padded(f.stored), padded(f.clean)
	for from := 0; from < len(cached); from += sectorSize {
		if to := min(from+sectorSize, len(cached)); !bytes.Equal(cached[from:to], clean[from:to]) && reaches() {
			copy(result[from:], cached[from:to])
		}
	}
	if reaches() {
		return result[:len(cached)]
	}
	return result[:len(f.stored)]
}

func (d *disk) sync(file *os.File) error {
	f, cached := d.find(file)
	if d.failing {
		f.clean = cached
		return syscall.EIO
	}
	f.stored, f.clean = f.writtenBack(cached, func() bool { return true }), cached
	return nil
}

// cut returns a new disk with what a power cut leaves of this one.
func (d *disk) cut() *disk {
	after := &disk{t: d.t, random: d.random, dir: d.t.TempDir()}
	entries, err := os.ReadDir(d.dir)
	require.NoError(d.t, err)
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(d.dir, entry.Name()))
		require.NoError(d.t, err)
		f, content := d.find(file)
		require.NoError(d.t, file.Close())
		if share := []float64{0, 0.5, 0.95, 1}[d.random.IntN(4)]; entry.Name() != SnapshotName {
			content = f.writtenBack(content, func() bool { return d.random.Float64() < share })
		}
		path := filepath.Join(after.dir, entry.Name())
		require.NoError(d.t, os.WriteFile(path, content, privateFile))
		file, err = os.Open(path)
		require.NoError(d.t, err)
		require.NoError(d.t, after.sync(file))
		require.NoError(d.t, file.Close())
	}
	return after
}

// A transaction sets two cells to its serial number, which no other has had.
type transaction struct {
	serial int
	cells  [2]int
}

type cells [8]int

// All records are of one size, so that left-over frames line up with new ones.
const cellFormat = "%d=%020d\n"

func cellsAfter(history []transaction) (state cells) {
	for _, t := range history {
		state[t.cells[0]], state[t.cells[1]] = t.serial, t.serial
	}
	return state
}

// A simulation drives a journal step by step, and cuts the power in between.
type simulation struct {
	*disk
	journal    *Journal
	syncAlways bool
	serial     int
	history    []transaction
	// safe counts the transactions that no power cut may lose.
	safe int
	// afterCut is the disk after a cut that came in the middle of a step.
	afterCut  *disk
	safeAtCut int
}

func (s *simulation) open() {
	var state cells
	options := Options{Dir: s.dir, SyncAlways: s.syncAlways, Log: slog.New(slog.DiscardHandler), SegmentSize: 300}
	options.SyncData = func(file *os.File) error {
		s.mayCut()
		return s.sync(file)
	}
	var err error
	s.journal, err = Open(options, func(records []byte, _ int64) error {
		for line := range bytes.Lines(records) {
			var cell, serial int
			_, err := fmt.Sscanf(string(line), cellFormat, &cell, &serial)
			require.NoError(s.t, err)
			state[cell] = serial
		}
		return nil
	})
	require.NoError(s.t, err)
	kept := 1 + slices.IndexFunc(s.history, func(t transaction) bool { return t.serial == slices.Max(state[:]) })
	require.GreaterOrEqual(s.t, kept, s.safe, "transactions kept")
	s.history = s.history[:kept]
	require.Equal(s.t, cellsAfter(s.history), state, "the state is that of no one moment")
}

func (s *simulation) mayCut() {
	if s.afterCut == nil && s.random.IntN(25) == 0 {
		s.afterCut, s.safeAtCut = s.cut(), s.safe
	}
}

// transact runs even while the disk fails, as a batch that was under way does.
func (s *simulation) transact() {
	s.serial++
	t := transaction{s.serial, [2]int{s.random.IntN(len(cells{})), s.random.IntN(len(cells{}))}}
	s.history = append(s.history, t)
	s.journal.Append(fmt.Appendf(nil, cellFormat+cellFormat, t.cells[0], t.serial, t.cells[1], t.serial), 0)
	if s.random.IntN(4) > 0 && s.journal.Commit(1).Wait() == nil && s.syncAlways {
		s.safe = len(s.history)
	}
}

func (s *simulation) scan(_ context.Context, sink frame.Sink) error {
	for cell := range len(cells{}) {
		if s.random.IntN(2) == 0 {
			s.transact()
		}
		if err := sink(fmt.Appendf(nil, cellFormat, cell, cellsAfter(s.history)[cell]), 0); err != nil {
			return err
		}
	}
	s.mayCut()
	return nil
}

func (s *simulation) step() {
	j := s.journal
	switch choice := s.random.IntN(40); {
	case choice < 24:
		s.transact()
	case choice < 32:
		require.NoError(s.t, j.prepareNext())
	case choice < 35:
		if j.fail(j.syncAndMark()) == nil {
			s.safe = len(s.history)
		}
	case choice < 38 && j.Err() != nil:
		if err := j.heal(s.t.Context(), s.scan); err == nil {
			s.safe = len(s.history)
		} else {
			require.ErrorIs(s.t, err, syscall.EIO)
		}
	case choice < 38:
		if err := j.snapshot(s.t.Context(), s.scan); !s.failing {
			require.NoError(s.t, err)
		}
	case choice == 38:
		s.failing = !s.failing
	case j.Err() == nil && !s.failing && j.Commit(1).Wait() == nil:
		// A crash of the process alone loses nothing.
		count := len(s.history)
		j.closeFiles()
		s.open()
		require.Len(s.t, s.history, count)
	}
	s.mayCut()
}

func TestPowerCutsAndFailedSyncsLeaveOneMomentsState(t *testing.T) {
	const seeds, cuts = 20, 12
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &simulation{disk: &disk{t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir()}, syncAlways: seed%2 == 0}
			s.open()
			for range cuts {
				// Half of the runs between two cuts are long, so that files are reused.
				for steps := 100 * s.random.IntN(2); steps > 0; steps-- {
					s.afterCut = s.disk
					s.step()
					s.afterCut = nil
				}
				for s.afterCut == nil {
					s.step()
				}
				s.journal.closeFiles()
				s.disk, s.safe = s.afterCut, s.safeAtCut
				s.open()
				s.afterCut = nil
			}
			s.journal.closeFiles()
		})
	}
}
