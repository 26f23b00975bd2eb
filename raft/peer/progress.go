package peer

// Progress says how far a member's log has got. A log's positions only grow, unless an old copy has
// taken its place.
type Progress struct {
	// Run is a random number that is chosen each time that the log is opened. It is never 0.
	Run uint64
	// Opened is where the log ended at that time, and Synced is how much of it is on disk now.
	Opened, Synced int64
}

// OpenedBefore reports whether the log was opened with less than it had been seen to have in another run.
func (p Progress) OpenedBefore(seen Progress) bool {
	return p.Run != seen.Run && p.Opened < seen.Synced
}
