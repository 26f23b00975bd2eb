package shard

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluicedb/sluice/shard/journal"
)

const checkInterval = 100 * time.Millisecond

// A Timekeeper keeps a lone node's clock with the wall clock. It slews the clock
// over a small error, and steps it over a large one, together with all stored times.
type Timekeeper struct {
	group *Group
	clock *SteadyClock
	// journal is nil if nothing is kept.
	journal *journal.Journal
	log     *slog.Logger
	// note is the one that was last written.
	note journal.ClockNote
}

// NewTimekeeper sets the clock of a group that has been loaded from a journal, which may be nil.
func NewTimekeeper(group *Group, clock *SteadyClock, kept *journal.Journal, log *slog.Logger) *Timekeeper {
	k := &Timekeeper{group: group, clock: clock, journal: kept, log: log}
	if kept != nil {
		k.note = kept.ClockNote()
		clock.Set(k.resumeAt(group.Replayed()))
	}
	group.OnStep(clock.move)
	k.Check()
	return k
}

// resumeAt adds the downtime to the last time that was recorded.
func (k *Timekeeper) resumeAt(recorded time.Duration) time.Duration {
	wall := k.clock.wall.Now()
	switch boot := k.clock.boot; {
	case recorded == 0:
		return wall
	case boot != nil && boot.id != "" && boot.id == k.note.Boot:
		return max(recorded, k.note.BootedAt+boot.uptime())
	case k.note.Stepped < 0 && wall+k.note.Stepped >= recorded:
		// The clock was once set back, and may have been put right since. That is no downtime.
		return wall + k.note.Stepped
	}
	return max(recorded, wall)
}

// Run checks the clock until ctx is done.
func (k *Timekeeper) Run(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			k.Check()
		}
	}
}

// Check compares the clock with the wall clock once.
func (k *Timekeeper) Check() {
	wall := k.clock.wall.Read()
	if k.clock.CatchUp() {
		// The machine may have slept since the reading, so this is left to the next check.
		return
	}
	if offset := wall.Offset(k.clock.At(wall.At)); offset.Abs() > MostSlewed {
		k.step(offset)
	} else {
		k.clock.Slew(offset)
	}
	k.renewNote()
}

func (k *Timekeeper) step(by time.Duration) {
	// A crash must not leave a note from before the step beside a state from after it.
	k.writeNote(journal.ClockNote{Stepped: k.note.Stepped + by})
	g, started := k.group, time.Now()
	shards := g.lock()
	now := g.clock()
	for i := range shards {
		now = max(now, shards[i].now)
	}
	record, to := NewStep(now, by)
	if k.journal != nil {
		k.journal.AppendStep(record, to)
	}
	g.backups.append(record)
	_ = g.apply(shards, record, to) // the record is well formed
	unlockAll(shards)
	k.log.Warn("the wall clock has stepped; following it, and keys keep the time that they had left",
		"by", by.Round(time.Millisecond), "took", time.Since(started).Round(time.Millisecond))
}

// renewNote writes only after a start, a step, or much slewing, so an idle node leaves its disk alone.
func (k *Timekeeper) renewNote() {
	boot := k.clock.boot
	if k.journal == nil || boot == nil {
		return
	}
	now := k.clock.Now()
	note := journal.ClockNote{Boot: boot.id, BootedAt: now - boot.uptime(), Stepped: k.note.Stepped}
	if note.Boot == k.note.Boot && (note.BootedAt-k.note.BootedAt).Abs() < MostSlewed/4 {
		return
	}
	// The note must not get ahead of a step that the journal has yet to write.
	if k.journal.Commit(0).Wait() == nil {
		k.writeNote(note)
	}
}

func (k *Timekeeper) writeNote(note journal.ClockNote) {
	k.note = note
	if k.journal == nil {
		return
	}
	if err := k.journal.SetClockNote(note); err != nil {
		k.log.Warn("cannot note the time, so the next start takes its downtime from the wall clock", "error", err)
	}
}
