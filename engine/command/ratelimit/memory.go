package ratelimit

import (
	"bytes"
	"errors"

	"github.com/sluicedb/sluice/engine/command"
)

// RouterIDPrefix starts the IDs that a cluster makes up for a call that spans groups. The caller did
// not ask for these IDs, so storing them may take memory a little past the cap.
const RouterIDPrefix = "\x00router:"

func isRouterID(id []byte) bool { return bytes.HasPrefix(id, []byte(RouterIDPrefix)) }

var errManyIDs = errors.New("OOM this key's IDs have taken their share of --max-memory; each is forgotten after 60 s")

// checkRoomFor returns an error if there is no memory for charging an open claim. A bucket or window
// that exists needs no more. If the claim's rule has on_full=share, the claim is instead changed so
// that it needs none, in ways that can only make the limit stricter.
func (c *Context) checkRoomFor(claim *claim) error {
	if claim.changesNothing() {
		return nil
	}
	if claim.placement == sharedLimiter {
		// The usage that a refund would come off may be someone else's.
		claim.cost, claim.id.Text, claim.inPlace = max(0, claim.cost), nil, true
		if claim.cost > 0 && !c.Key.Exists() && !c.Key.DB().HasReserve() {
			return command.ErrOutOfMemory
		}
		return nil
	}
	if claim.id.Text != nil {
		if err := c.checkRoomForID(claim); err != nil {
			return err
		}
	}
	if grows := claim.cost > 0 && (!c.Key.Exists() || c.limiter.ChargeGrows()); !grows {
		return nil
	}
	if claim.shares {
		claim.inPlace = c.Key.DB().Full()
		return nil
	}
	return c.CheckRoom(&c.Key)
}

// checkRoomForID returns an error if there is no memory for the claim's ID. If the cluster made the ID
// up, or the rule has on_full=share, it drops the ID instead, so that the call is still decided. A
// retry is then charged again.
func (c *Context) checkRoomForID(claim *claim) (err error) {
	db, isRouters := c.Key.DB(), isRouterID(claim.id.Text)
	switch {
	case c.CheckRoom(&c.Key) != nil && (!isRouters || !db.HasHeadroom()):
		err = command.ErrOutOfMemory
	case !db.Full() && c.Key.HasManyReceipts(c.limiter.Epoch()):
		err = errManyIDs
	}
	if err != nil && (isRouters || claim.shares && claim.cost > 0) {
		claim.id.Text = nil
		return nil
	}
	return err
}
