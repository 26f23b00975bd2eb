package journal

import (
	"encoding/json"
	"os"
	"time"
)

const clockName = "clock"

// A ClockNote helps the next start to tell downtime from a change of the wall clock.
// The state does not depend on it, so it is not synced, and a damaged one counts as none.
type ClockNote struct {
	// Boot names a run of the machine, and BootedAt is when that began by the state's clock.
	Boot     string
	BootedAt time.Duration
	// Stepped is the sum of the steps that the clock has made.
	Stepped time.Duration
}

// ClockNote returns the folder's note, which is empty if it has none.
func (j *Journal) ClockNote() (note ClockNote) {
	if text, err := os.ReadFile(j.path(clockName)); err != nil || json.Unmarshal(text, &note) != nil {
		return ClockNote{}
	}
	return note
}

// SetClockNote replaces the folder's note.
func (j *Journal) SetClockNote(note ClockNote) error {
	text, _ := json.Marshal(note) // it has only strings and numbers
	return os.WriteFile(j.path(clockName), text, 0o600)
}
