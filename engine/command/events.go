package command

import (
	"encoding/json"

	"github.com/sluicedb/sluice/engine/event"
)

// LogEvent adds an event to the decision log, with the call's time, database and user.
func (c *Context) LogEvent(e event.Event) {
	if c.Events != nil {
		e.Time, e.DB, e.User = c.Now, c.Session.DB, c.Session.User.Name
		c.Events.Add(&e)
	}
}

// EncodeDetails returns the JSON for an event, or nil if the node keeps no decision log.
func (c *Context) EncodeDetails(details event.Details) (encoded []byte) {
	if c.Events != nil {
		encoded, _ = json.Marshal(details) // which cannot fail for this type
	}
	return encoded
}
