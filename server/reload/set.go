package reload

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// Watched is a Value of any type.
type Watched interface {
	Name() string
	Status() Status
	Watch(ctx context.Context, log *slog.Logger)
	Reload()
}

// A Set is everything that a node reloads or reopens while it runs. It is safe for concurrent use.
type Set struct {
	ctx context.Context
	log *slog.Logger

	mutex  sync.Mutex
	values []Watched
	hooks  []func()
}

// NewSet returns a set that works until ctx is done. Each signal from hangups
// has it read all files again, and call the functions given to OnHangup.
func NewSet(ctx context.Context, hangups <-chan os.Signal, log *slog.Logger) *Set {
	s := &Set{ctx: ctx, log: log}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				s.hangUp()
			}
		}
	}()
	return s
}

// Watch keeps a value in step with its files from now on.
func (s *Set) Watch(value Watched) {
	s.OnHangup(value.Reload)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.values = append(s.values, value)
	go value.Watch(s.ctx, s.log)
}

// OnHangup has a function called at each SIGHUP, for instance to reopen a log that has been rotated.
func (s *Set) OnHangup(hook func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.hooks = append(s.hooks, hook)
}

// Values returns the values that are watched.
func (s *Set) Values() []Watched {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.values)
}

func (s *Set) hangUp() {
	s.log.Info("got SIGHUP, and reading all files again")
	s.mutex.Lock()
	hooks := slices.Clone(s.hooks)
	s.mutex.Unlock()
	for _, hook := range hooks {
		hook()
	}
}
