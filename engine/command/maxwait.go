package command

// takeWithin is takeTogether for a caller that waits at most maxWait for its turn
// in a leaky queue, or for any time if that is 0. A later turn is a denial, which
// takes nothing and whose wait lasts until the turn is near enough.
func (c *Context) takeWithin(claims []claim, maxWait int64) (allowed bool, err error) {
	if maxWait == 0 {
		return c.takeTogether(claims)
	}
	if _, _, err := c.checkAll(claims); err != nil {
		return false, err
	}
	inTime := true
	for i := range claims {
		if d := &claims[i].decision; d.Allowed && d.Wait > maxWait && !claims[i].repeated {
			d.Allowed, d.Remaining, d.Wait, inTime = false, 0, d.Wait-maxWait, false
		}
	}
	if inTime {
		return c.takeTogether(claims)
	}
	for i := range claims {
		c.open(claims[i].key).NoteDecision(claims[i].decision.Allowed)
	}
	return false, nil
}
