package command

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

var regionCommands = []*Spec{{
	Name: "sluice.merge", Syntax: "subject policy report", Arity: 4, Keys: oneKey, Flags: Writes | NoScript | OnSubject, run: merge,
	Summary: "Takes in another region's totals for a subject. Regions send it to each other.",
}}

// Regions are a node's links to the other regions.
type Regions interface {
	// Mark has a tally sent to them, unless its mark shows that it is waiting
	// already. It returns the mark to store.
	Mark(key []byte, mark uint64) uint64
	// Shares returns the number of regions while one is out of reach, else 1.
	Shares() int64
}

// openTally opens a subject's tally and loads it. Any other value under its name will be replaced.
func (c *Context) openTally(s *subject) *keyspace.Key {
	key := c.openTallyKey(s)
	c.loadTally(key)
	return key
}

func (c *Context) openTallyKey(s *subject) *keyspace.Key {
	name := s.name
	s.name = s.tallyName
	c.tallyKey = c.subjectKey(s, tally.Part)
	s.name = name
	return c.open(c.tallyKey)
}

func (c *Context) loadTally(key *keyspace.Key) {
	if key.Kind() != keyspace.String || c.tally.Load(key.Value(), c.Now) != nil {
		c.tally.Clear()
	}
}

// markTally has the tally sent, and returns its new mark.
func (c *Context) markTally(mark uint64) uint64 {
	if regions := c.Host.Regions(); regions != nil {
		return regions.Mark(c.tallyKey, mark)
	}
	return mark
}

// storeTally needs the tally's key, open.
func (c *Context) storeTally(key *keyspace.Key, send bool) {
	if len(c.tally.Entries) == 0 {
		return
	}
	if send {
		c.tally.Mark = c.markTally(c.tally.Mark)
	}
	c.tally.CopyTo(key.Store(keyspace.String, c.tally.ExpiresAt(), c.tally.Size()))
}

// hasOwnLimiter reports whether a subject's usage is tallied. One that has only
// shared limiters has no room for a tally either, and is limited by region.
func (c *Context) hasOwnLimiter(s *subject) bool {
	for i := range s.limits {
		if c.claims[i].placement != sharedLimiter {
			return true
		}
	}
	return false
}

// tallyCharges follows a check that was allowed. A limiter that found room brings its tally along.
func (c *Context) tallyCharges(s *subject) {
	next := 0
	for next < len(s.limits) && c.claims[next].changesNothing() {
		next++
	}
	if next == len(s.limits) {
		return
	}
	key := c.openTallyKey(s)
	for stored := tally.Stored(key.Value()); key.Kind() == keyspace.String; {
		if claim := &c.claims[next]; !claim.changesNothing() && !stored.Charge(s.limits[next].TallyID, c.Now, claim.cost) {
			break
		}
		if next++; next == len(s.limits) {
			stored.SetMark(c.markTally(stored.Mark()))
			key.Store(keyspace.String, key.ExpiresAt(), len(stored))
			return
		}
	}
	for c.loadTally(key); next < len(s.limits); next++ {
		if claim := &c.claims[next]; !claim.changesNothing() {
			c.tallyUsage(&s.limits[next], claim, c.Now, claim.cost)
		}
	}
	c.storeTally(key, true)
}

// tallyUsage counts what a claim has charged, or refunded if tokens is negative.
func (c *Context) tallyUsage(limit *policy.Limit, claim *claim, at, tokens int64) {
	// Where regions have refunded more than is known to be charged, the others will
	// set this charge off against the excess. So must this one, or they would differ.
	if tokens > 0 && !limit.Algorithm.IsBucket() {
		if excess := -c.tally.Net(limit.TallyID, at); excess > 0 {
			_ = c.openClaim(claim) // it opened a moment ago
			c.limiter.Absorb(-min(tokens, excess), at)
			c.storeLimiter()
			claim.decision = c.limiter.Decide(true, 0)
			c.open(c.tallyKey)
		}
	}
	c.tally.Add(tally.Here, limit.TallyID, &limit.Rule, at, tokens)
}

// adjustAndTally charges the subject's open claim with this index. A refund is
// tallied as far as it went, and in the windows that it came off.
func (c *Context) adjustAndTally(s *subject, index int) {
	l := &c.limiter
	used := l.Used()
	previous, current := l.Counts()
	if c.charge(&c.claims[index], 0); !s.policy.Global || index >= len(s.limits) {
		return
	}
	limit := &s.limits[index]
	add := func(at, tokens int64) {
		if tokens != 0 {
			c.tallyUsage(limit, &c.claims[index], at, tokens)
		}
	}
	if limit.Algorithm.IsBucket() {
		add(c.Now, l.Used()-used)
		return
	}
	newPrevious, newCurrent := l.Counts()
	add(c.Now, newCurrent-current)
	add(c.Now-limit.Period, newPrevious-previous)
}

// forgive follows a reset, so that what regions report later counts on from there.
func (c *Context) forgive(s *subject) {
	key := c.openTally(s)
	for i := range s.limits {
		limit := &s.limits[i]
		for _, at := range [...]int64{c.Now, c.Now - limit.Period} {
			if id := limit.TallyID; !limit.Algorithm.IsBucket() && c.tally.Net(id, at) != 0 {
				c.tally.Add(tally.Forgiven, id, &limit.Rule, at, -c.tally.Net(id, at))
			}
		}
	}
	c.storeTally(key, false)
}

func (c *Context) addShareClaims(s *subject, options *claim) {
	regions := c.Host.Regions()
	if regions == nil {
		return
	}
	for i, shares := 0, regions.Shares(); shares > 1 && i < len(s.limits); i++ {
		c.addClaim(c.subjectKey(s, s.limits[i].ID+".share"), s.limits[i].ShareText(shares), options)
	}
}

// The sender tries again after any error.
var errEarlyReport = errors.New("TRYAGAIN the report is of a window that has not begun in this region")

func merge(c *Context) error {
	report := &c.report
	if err := report.Load(c.args[3], c.Now); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	s, err := c.openSubject(1, c.newClaim(nil, nil), true)
	if err == nil && !s.policy.Global {
		err = fmt.Errorf("ERR the policy '%s' is not global in this region", s.policy.Name)
	}
	if err == nil {
		c.followOverrideID(s)
	}
	if err == nil && !c.openTally(s).Exists() {
		err = checkRoom(&c.key)
	}
	for i := 0; err == nil && i < len(s.limits); i++ {
		err = c.openClaim(&c.claims[i])
	}
	for i := 0; err == nil && i < len(report.Entries); i++ {
		if report.Entries[i].Start > c.Now {
			err = errEarlyReport
		}
	}
	if err != nil {
		return err
	}
	changed := false
	for i := range s.limits {
		_ = c.openClaim(&c.claims[i]) // it opened a moment ago
		for _, entry := range report.Entries {
			if entry.Limit == s.limits[i].TallyID {
				changed = c.absorb(entry, s.limits[i].Algorithm.IsBucket(), report.Mark == tally.Restoring) || changed
			}
		}
		c.storeLimiter()
	}
	if changed {
		c.storeTally(c.open(c.tallyKey), false)
	}
	c.replyMerged(s, report)
	return nil
}

func (c *Context) replyMerged(s *subject, report *tally.Tally) {
	for _, entry := range slices.Backward(report.Entries) {
		if !slices.ContainsFunc(s.limits, func(limit policy.Limit) bool { return limit.TallyID == entry.Limit }) {
			c.Reply.Status(tally.Unshared + strconv.FormatUint(entry.Limit, 10))
			return
		}
	}
	c.Reply.OK()
}

// absorb merges an entry, and gives the open limiter what is new in it.
func (c *Context) absorb(entry tally.Entry, isBucket, restoring bool) (changed bool) {
	before := c.tally.Net(entry.Limit, entry.Start)
	tokens, changed := c.tally.Merge(entry)
	if isBucket && restoring {
		// Most of these totals were paid for before the loss, so they leave no debt.
		tokens = min(tokens, max(0, c.limiter.Capacity()-c.limiter.Used()))
	} else if !isBucket {
		// Going by the sums makes the count the same in whatever order reports come.
		tokens = max(0, c.tally.Net(entry.Limit, entry.Start)) - max(0, before)
	}
	c.limiter.Absorb(tokens, entry.Start)
	return changed
}
