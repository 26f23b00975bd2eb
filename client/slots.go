package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

// maxSlotLifetime is the server's bound, 100 years.
const maxSlotLifetime = 36525 * 24 * time.Hour

// Slots are a limit on how much happens at once.
type Slots struct {
	Max int64
	// Lifetime frees a slot whose holder has neither renewed nor released it.
	Lifetime time.Duration
	// OnFailure and Share are as in a Limit.
	OnFailure FailureMode
	Share     float64
}

func (s Slots) validate(holder string) error {
	switch {
	case s.Max < 0 || s.Max > rule.MaxAmount:
		return fmt.Errorf("sluice: the number of slots must be from 0 to %d", int64(rule.MaxAmount))
	case s.Lifetime < time.Millisecond || s.Lifetime > maxSlotLifetime:
		return errors.New("sluice: a slot's lifetime must be from 1 ms to 100 years")
	case holder == "":
		return errors.New("sluice: a holder must not be empty")
	}
	return validateFailure(s.OnFailure, s.Share)
}

// Acquire takes a slot for a holder, or renews the one that it has.
func (c *Client) Acquire(ctx context.Context, key string, slots Slots, holder string) (Decision, error) {
	if err := slots.validate(holder); err != nil {
		return Decision{}, err
	}
	request := call{key: key, words: []string{"RL.ACQUIRE", key, decimal(slots.Max), decimal(slots.Lifetime.Milliseconds()), holder}, repeatable: true}
	target := claim{limiterID: limiterID{key: key}}
	reply, err := c.ask(ctx, request, target)
	if errors.Is(err, ErrUnavailable) {
		c.outages.note(err)
		return c.fallback.acquire(target.digest(), slots, holder, request, err), nil
	}
	if err != nil {
		return Decision{}, err
	}
	d, err := readDecision(reply)
	if err == nil {
		c.fallback.rememberSlots(target.digest(), slots, holder, d)
	}
	return d, err
}

// Release frees a holder's slot, and reports whether it had one. If the error
// wraps ErrUnavailable, the server's slot may stay taken for its lifetime.
func (c *Client) Release(ctx context.Context, key, holder string) (bool, error) {
	target := claim{limiterID: limiterID{key: key}}
	unreported := c.fallback.dropReport(target.digest(), holder)
	heldHere := c.fallback.release(target.digest(), holder)
	// ask waits for any report of the slot that is under way, which would otherwise take the slot
	// again after its release.
	reply, err := c.ask(ctx, call{key: key, words: []string{"RL.RELEASE", key, holder}, repeatable: true}, target)
	if err != nil {
		return heldHere, err
	}
	held, err := reply.ToInt64()
	return held == 1 || heldHere && unreported, err
}
