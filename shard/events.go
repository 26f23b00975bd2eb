package shard

import "github.com/sluicedb/sluice/engine/event"

// An EventLog takes the events of batches. Its methods must not block.
type EventLog interface {
	// Add must not keep the buffer.
	Add(*event.Buffer)
	// ShedsDenials reports whether Add would now drop denials.
	ShedsDenials() bool
}

// LogEvents has the batch give its calls' events to log, once their commit has succeeded.
func (b *Batch) LogEvents(log EventLog) { b.eventLog = log }

// collectEvents has the next calls write their events to the part's buffer.
func (b *Batch) collectEvents(p *part) {
	if p.events == nil {
		if last := len(b.idleEvents) - 1; last >= 0 {
			p.events, b.idleEvents = b.idleEvents[last], b.idleEvents[:last]
		} else {
			p.events = new(event.Buffer)
		}
		p.events.ShedsDenials = b.eventLog.ShedsDenials()
	}
	b.context.Events = p.events
}

// releaseEvents logs a part's events if its commit has succeeded, and drops them otherwise.
func (b *Batch) releaseEvents(p *part, failure error) {
	if failure == nil && (len(p.events.Records) > 0 || p.events.Dropped > 0) {
		b.eventLog.Add(p.events)
	}
	p.events.Reset()
	p.events, b.idleEvents = nil, append(b.idleEvents, p.events)
}
