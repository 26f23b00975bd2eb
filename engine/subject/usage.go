package subject

// Usage tells where a subject stands. Its times are in milliseconds, and -1 means never.
type Usage struct {
	// Plan is the plan whose rules apply.
	Plan string `json:"plan"`
	// MissingPlan is the assigned plan, if the file no longer has it.
	MissingPlan string       `json:"missing_plan,omitempty"`
	Blocked     int64        `json:"blocked_ms"`
	Limits      []LimitUsage `json:"limits"`
}

// LimitUsage tells where a subject stands with one limit.
type LimitUsage struct {
	Name string `json:"name"`
	Rule string `json:"rule"`
	Unit string `json:"unit"`
	// Limit is the capacity. Debt takes Used above it.
	Limit int64 `json:"limit"`
	Used  int64 `json:"used"`
	// Remaining is what could be taken now if no block stood in the way, Credits included.
	Remaining int64 `json:"remaining"`
	Credits   int64 `json:"credits"`
	// Reset is the time until nothing is used.
	Reset int64 `json:"reset_ms"`
}

// Usage describes each of the subject's limits.
func (r *Record) Usage() Usage {
	usage := Usage{Plan: r.plan, Blocked: Millis(r.BlockedFor()), Limits: make([]LimitUsage, r.Limits())}
	if r.missingPlan {
		usage.MissingPlan = string(r.assigned().plan)
	}
	for i := range usage.Limits {
		limit := &r.limits[i]
		u := LimitUsage{Name: limit.Name, Rule: string(limit.Text), Unit: limit.Unit, Limit: limit.Capacity}
		if limit.Concurrent {
			u.Used, _ = r.holds().open(r.now)
			u.Reset = r.holds().timeUntilOpen(0, r.now, &r.work.times)
		} else {
			l := r.load(i)
			u.Used, u.Credits, u.Reset = l.Used(), r.credits(limit.code), Millis(l.Peek(0).Reset)
		}
		u.Remaining = max(0, u.Limit-u.Used) + u.Credits
		usage.Limits[i] = u
	}
	return usage
}
