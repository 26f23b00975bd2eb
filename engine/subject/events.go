package subject

import "github.com/sluicedb/sluice/engine/event"

// Note records an event of the subject, under the name that its key has. For a secret, that is its digest.
func (r *Record) Note(e event.Event) {
	if onEvent := r.work.OnEvent; onEvent != nil {
		e.Key, e.Policy = r.name, r.Policy.Name
		onEvent(e)
	}
}

// deny follows a check that has denied a request. It counts the denial, and may bring a penalty.
func (r *Record) deny(q *Request) {
	underBlock := r.blockEnd() > r.now
	for i, limits := 0, r.Limits(); i < limits && !underBlock; i++ {
		if !r.states[i].Allowed || limits < len(r.terms) && !r.states[limits+i].Allowed {
			r.terms[i].counts.OverLimit.Add(1)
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

// noteUsage follows a charge that has added tokens to a term's usage, and has left so much used.
func (r *Record) noteUsage(t *term, tokens, used int64) {
	if t.share {
		return
	}
	if used > t.nearLimit {
		t.counts.NearLimit.Add(1)
	}
	if r.work.OnEvent == nil || r.shared || !event.IsLong(&t.Rule) {
		return
	}
	for _, percent := range event.Thresholds {
		if event.Crosses(percent, t.Capacity, used-tokens, used) {
			r.Note(event.Event{Kind: event.Threshold, Name: t.Name, Rule: t.Text, Value: percent})
		}
	}
}
