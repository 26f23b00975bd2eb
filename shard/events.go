package shard

import "github.com/sluicedb/sluice/engine/event"

// LogEvents has the batch give its calls' events to add, once their commit has
// succeeded. The function must not block, and must not keep the buffer.
func (b *Batch) LogEvents(add func(*event.Buffer)) { b.addEvents = add }

// collectEvents has the next calls write their events to the part's buffer.
func (b *Batch) collectEvents(p *part) {
	if p.events == nil {
		if last := len(b.idleEvents) - 1; last >= 0 {
			p.events, b.idleEvents = b.idleEvents[last], b.idleEvents[:last]
		} else {
			p.events = new(event.Buffer)
		}
	}
	b.context.Events = p.events
}

// releaseEvents logs a part's events if its commit has succeeded, and drops them otherwise.
func (b *Batch) releaseEvents(p *part, failure error) {
	if failure == nil && len(p.events.Records) > 0 {
		b.addEvents(p.events)
	}
	p.events.Reset()
	p.events, b.idleEvents = nil, append(b.idleEvents, p.events)
}
