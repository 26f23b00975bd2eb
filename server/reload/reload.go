// Package reload keeps a value in step with the files that it is read from. A
// version that is refused leaves the last good one in use.
package reload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/memory"
)

// Files are polled by their paths, because that sees every way of replacing them, including an
// editor's rename and Kubernetes's swap of a symbolic link.
const pollInterval = 250 * time.Millisecond

// A change may not show in a file's times, which can be as coarse as 2 s. So files are still read
// for quietPolls polls after their metadata last changed, and not after that.
const quietPolls = 12

// roomInterval is how often to retry files that there was no memory for. Each try may run a garbage
// collection.
const roomInterval = 10 * time.Second

// A Source says where a value comes from.
type Source[T any] struct {
	// Name is what the log calls the value, in the plural.
	Name string
	// List returns the paths of the files, in a fixed order.
	List func() ([]string, error)
	// MaxSize bounds all the files together. It is whole MiB.
	MaxSize int
	// Parse is given the version in use, which is nil at first.
	Parse func(files []File, old *T) (*T, error)
	// Digest tells versions apart. It is nil for secrets, since a digest would let guesses be
	// tested.
	Digest func(*T) string
	// Expiry, if set, returns when a version's certificate expires.
	Expiry func(*T) time.Time
}

// A Value is the last good version from a Source.
type Value[T any] struct {
	source  Source[T]
	current atomic.Pointer[T]
	problem atomic.Pointer[error]
	// loaded is the fingerprint of the files that were last tried, whether or not they were
	// accepted.
	loaded fingerprint
	// loadedAt is when the version in use was read.
	loadedAt           atomic.Pointer[time.Time]
	requested, changed wakeup.Signal
}

// Open loads the first version.
func Open[T any](source Source[T]) (*Value[T], error) {
	v := &Value[T]{source: source, requested: wakeup.NewSignal(), changed: wakeup.NewSignal()}
	files, err := source.read()
	v.loaded = fingerprintOf(files, err)
	if err == nil {
		err = v.load(files)
	}
	return v, err
}

// Current returns the last good version.
func (v *Value[T]) Current() *T { return v.current.Load() }

// Name returns the name of the value's Source.
func (v *Value[T]) Name() string { return v.source.Name }

// Changed returns a channel that gets a notice, for one receiver, when Watch has put a new version
// in use.
func (v *Value[T]) Changed() <-chan struct{} { return v.changed }

// Reload has Watch read the files at once, even if they seem unchanged.
func (v *Value[T]) Reload() { v.requested.Send() }

// A Status describes a Value to its operator.
type Status struct {
	// Digest is that of the version in use.
	Digest string `json:"digest"`
	// Problem says why the files as they now stand are refused, if they are.
	Problem string `json:"problem,omitempty"`
	// Loaded is when the version in use was read. Expiry is when its certificate expires, if it has one.
	Loaded, Expiry time.Time `json:"-"`
}

// Status describes the version in use, and any problem with the files.
func (v *Value[T]) Status() Status {
	status := Status{Loaded: *v.loadedAt.Load()}
	if v.source.Digest != nil {
		status.Digest = v.source.Digest(v.Current())
	}
	if v.source.Expiry != nil {
		status.Expiry = v.source.Expiry(v.Current())
	}
	if problem := v.problem.Load(); problem != nil && *problem != nil {
		status.Problem = (*problem).Error()
	}
	return status
}

// Watch reloads the value when its files change, until ctx is done.
func (v *Value[T]) Watch(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var (
		metadata       fingerprint
		unchangedPolls int
		previous       = v.loaded // what the last read found
		readFailed     bool
		retryAt        time.Time // for files that there was no memory to parse
	)
	for {
		requested := false
		select {
		case <-ctx.Done():
			return
		case <-v.requested:
			requested = true
		case <-ticker.C:
		}
		unchangedPolls++
		if latest := v.source.metadata(); latest != metadata {
			metadata, unchangedPolls = latest, 0
		}
		if !retryAt.IsZero() && time.Now().After(retryAt) {
			retryAt = time.Time{}
			v.loaded = fingerprintOf(nil, errNoRoom) // matches no files, so they are tried again
		}
		// A failed read is always tried again, because its cause may pass without a change in the
		// metadata.
		if unchangedPolls > quietPolls && previous == v.loaded && !readFailed && !requested {
			continue
		}
		files, err := v.source.read()
		readFailed = err != nil
		current := fingerprintOf(files, err)
		// Half of a file may be valid, so files are loaded only once two reads in a row agree.
		steady := current == previous
		previous = current
		if !requested && (!steady || current == v.loaded) {
			continue
		}
		v.loaded = current
		if err == nil {
			err = v.load(files)
		}
		retryAt = time.Time{}
		if errors.Is(err, errNoRoom) {
			retryAt = time.Now().Add(roomInterval)
		}
		v.report(err, log)
	}
}

// report makes the outcome of a reload known.
func (v *Value[T]) report(err error, log *slog.Logger) {
	v.problem.Store(&err)
	if err != nil {
		log.Error("the "+v.source.Name+" stay as they were, because their file is refused", "cause", err)
		return
	}
	v.changed.Send()
	if v.source.Digest != nil {
		log = log.With("digest", v.Status().Digest)
	}
	log.Info("reloaded the " + v.source.Name)
}

func (v *Value[T]) load(files []File) error {
	if err := checkRoom(files); err != nil {
		return err
	}
	parsed, err := v.source.Parse(files, v.Current())
	if err == nil {
		v.current.Store(parsed)
		v.loadedAt.Store(new(time.Now()))
	}
	return err
}

var errNoRoom = errors.New("which the node does not have free")

// checkRoom refuses files that the heap has no room to parse, so that an edit cannot get a full
// node killed.
func checkRoom(files []File) error {
	const yamlBytesPerByte = 40 // measured, for a file of short entries
	needed := 0
	for _, file := range files {
		needed += yamlBytesPerByte * len(file.Content)
	}
	const harmless = 1 << 20
	if needed > harmless && !memory.HeapHasRoom(needed) {
		return fmt.Errorf("reading it would take about %d MiB of memory, %w", needed>>20, errNoRoom)
	}
	return nil
}
