package subject

import "github.com/sluicedb/sluice/engine/event"

// Note records an event of the subject, under the name that its key has. For a secret, that is its
// digest.
func (r *Record) Note(e event.Event) {
	if onEvent := r.work.OnEvent; onEvent != nil {
		e.Key, e.Policy = r.name, r.Policy.Name
		onEvent(e)
	}
}

// deny is called when check has denied a request. It counts and logs the denial and applies any
// penalty. It then checks again, so that the decisions show the penalty and no charge.
func (r *Record) deny(q *Request) {
	underBlock := r.blockEnd() > r.now
	limits := r.Limits()
	for i := 0; i < limits && !underBlock; i++ {
		if !r.decisions[i].Allowed || limits < len(r.limits) && !r.decisions[limits+i].Allowed {
			r.limits[i].counts.OverLimit.Add(1)
		}
	}
	if r.work.OnEvent != nil {
		e := event.Event{Kind: event.Denied, UnderBlock: underBlock}
		if r.Policy.Shadow {
			e.Kind = event.ShadowDenied
		}
		if limit, _ := r.Binding(); limit != nil {
			e.Name, e.Rule = limit.Name, limit.Text
		}
		r.Note(e)
	}
	r.penalize()
	r.check(q, false)
}

// noteUsage is called after a charge of tokens has brought a limit's usage to used. It counts a
// limit that is nearly used up, and logs each threshold that the charge has crossed.
func (r *Record) noteUsage(limit *compiledLimit, tokens, used int64) {
	if limit.share {
		return
	}
	if used > limit.nearLimit {
		limit.counts.NearLimit.Add(1)
	}
	if r.work.OnEvent == nil || r.shared || !event.IsLong(&limit.Rule) {
		return
	}
	for _, percent := range event.Thresholds {
		if event.Crosses(percent, limit.Capacity, used-tokens, used) {
			r.Note(event.Event{Kind: event.Threshold, Name: limit.Name, Rule: limit.Text, Value: percent})
		}
	}
}
