package ratelimit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

var reserveCommands = []*command.Spec{
	{
		Name: "rl.reserve", Syntax: "count (subject policy)... [(UNIT unit amount)...] [TTL ms] [ID id]", Arity: -4,
		Keys: command.KeyRange{CountAt: 1, Step: 2}, Flags: command.Writes | command.NamesSubjects, OpenTo: command.Deciders, Run: handler(reserve), Spread: handler(spreadReserve),
		Summary: "Takes an estimate from all of several subjects or from none. Replies allowed, ticket, wait_ms and who denied.",
	},
	{
		Name: "rl.settle", Syntax: "ticket [(UNIT unit amount)...]", Arity: -2, Flags: command.Writes | command.OnTicket, OpenTo: command.Deciders, Run: handler(settle), Spread: handler(spreadSettle),
		Summary: "Replaces a reservation's estimate by the actual cost, and frees its slots. Replies 1, or 0 if the ticket is not open.",
	},
	{
		Name: "sluice.hold", Syntax: "subject ticket index step [(UNIT unit amount)...] [TTL ms] [ID id]", Arity: -5, Keys: command.OneKey, Flags: command.Writes | command.OnDigest | command.Admin | command.NoScript, Run: handler(holdStep),
		Summary: "Is one step of a reservation or a settlement for one subject. A cluster of several groups uses it.",
	},
}

// How long a ticket can be settled.
const (
	usualTicketLifetime = 10 * rule.Minute
	maxTicketLifetime   = rule.Week
)

// A Reservation is the outcome of RL.RESERVE.
type Reservation struct {
	Allowed bool   `json:"allowed"`
	Ticket  string `json:"ticket,omitempty"`
	// Wait is as in a Decision.
	Wait     int64     `json:"wait_ms"`
	DeniedBy *DeniedBy `json:"denied_by,omitempty"`
}

// DeniedBy is the limit with the longest wait among those that deny a reservation.
type DeniedBy struct {
	Key    string `json:"key"`
	Policy string `json:"policy"`
	Name   string `json:"name"`
}

// A reservationOutcome combines the answers that a reservation's subjects have given so far. A denial
// outranks an allowance, and a longer wait outranks a shorter one.
type reservationOutcome struct {
	denied bool
	// subjectIndex is the index of the subject that the denial is from.
	subjectIndex int
	// Its Wait is the wait before acting, unless the reservation is denied.
	subject.Denial
}

func (v *reservationOutcome) add(other reservationOutcome) {
	if other.denied && !v.denied || other.denied == v.denied && other.Wait > v.Wait {
		*v = other
	}
}

// parseReservation reads the arguments of RL.RESERVE into the call's ticket. The nonce is added later.
func (c *Context) parseReservation() (*policyOptions, error) {
	count, err := command.ParseBounded("the count of subjects", c.Args[1], 1, subject.MaxSubjects)
	if err != nil {
		return nil, err
	}
	end := 2 + 2*int(count)
	if end > len(c.Args) {
		return nil, fmt.Errorf("%w: give a subject and a policy for each of the %d subjects", command.ErrSyntax, count)
	}
	o, err := c.parsePolicyOptions(c.Args[end:], withCosts|withTicketTTL|withID)
	if err != nil {
		return nil, err
	}
	o.ttl = cmp.Or(o.ttl, usualTicketLifetime)
	// A retry gets the same ticket, in whatever order it gives its costs.
	slices.SortFunc(o.Costs, func(a, b subject.Cost) int { return bytes.Compare(a.Unit, b.Unit) })
	t, policies := &c.policies.ticket, c.ticketPolicies(int(count))
	t.Subjects, t.Estimates = t.Subjects[:0], append(t.Estimates[:0], o.Costs...)
	m := &c.policies
	m.named, m.digests = m.named[:0], m.digests[:0]
	for i := range int(count) {
		ref := subject.Ref{Name: c.Args[2+2*i], Policy: c.Args[3+2*i]}
		if policies[i], err = c.policyFor(ref.Name, ref.Policy); err != nil {
			return nil, err
		}
		m.named = append(m.named, ref)
		if policies[i].Hides(ref.Name) {
			// Programs log tickets and put them in queues, so a ticket must not hold a secret.
			start := len(m.digests)
			m.digests = policy.AppendDigest(m.digests, ref.Name)
			ref.Name = m.digests[start:]
		}
		for j, earlier := range t.Subjects {
			if policies[j] == policies[i] && bytes.Equal(earlier.Name, ref.Name) {
				return nil, fmt.Errorf("ERR subjects: '%s' is given twice under the policy '%s'", command.Excerpt(ref.Name), policies[i].Name)
			}
		}
		t.Subjects = append(t.Subjects, ref)
	}
	return o, checkUnits(o.Costs, policies, nil)
}

func (c *Context) ticketPolicies(count int) []*policy.Policy {
	m := &c.policies
	m.ticketPolicies = slices.Grow(m.ticketPolicies[:0], count)[:count]
	return m.ticketPolicies
}

// expectRecords begins to open the record of each named subject that has a policy.
func (c *Context) expectRecords() []*subject.Record {
	m := &c.policies
	c.beginWork()
	m.records = m.records[:0]
	for i, ref := range m.named {
		if p := m.ticketPolicies[i]; p != nil {
			m.records = append(m.records, m.work.Expect(c.dbOf(ref.Name), p, ref.Name))
		}
	}
	return m.records
}

func prefetchAll(records []*subject.Record) {
	for _, r := range records {
		r.Prefetch()
	}
}

// checkUnits refuses a unit that none of the policies has, unless it is among the estimates. A policy may be nil.
func checkUnits(costs subject.Costs, policies []*policy.Policy, estimates subject.Costs) error {
	for _, cost := range costs {
		_, estimated := estimates.Of(string(cost.Unit))
		if !estimated && !slices.ContainsFunc(policies, func(p *policy.Policy) bool { return p != nil && p.HasUnit(cost.Unit) }) {
			return unknownUnit(cost.Unit)
		}
	}
	return nil
}

// issueTicket writes the text of the call's ticket.
func (c *Context) issueTicket(nonce uint64) []byte {
	m := &c.policies
	m.ticket.Nonce = nonce
	m.ticketText = m.ticket.AppendTo(m.ticketText[:0])
	return m.ticketText
}

func reserve(c *Context) error {
	o, err := c.parseReservation()
	if err != nil {
		return err
	}
	// Finding a record takes two loads from main memory. The ticket is written during the first, and
	// hashed during the second.
	t, records, nonce := &c.policies.ticket, c.expectRecords(), subject.NewNonce()
	c.issueTicket(nonce)
	prefetchAll(records)
	hash := t.Hash()
	for i := range records {
		r, err := c.readReserver(i)
		if err != nil {
			return subjectError(err)
		}
		if slices.ContainsFunc(records[:i], func(other *subject.Record) bool { return bytes.Equal(other.Key(), r.Key()) }) {
			return fmt.Errorf("ERR subjects: '%s' is given twice, once by its short form", command.Excerpt(t.Subjects[i].Name))
		}
		nonce = cmp.Or(r.Recall(o.ID), nonce)
	}
	if nonce != t.Nonce {
		// This is a retry, which gets the first call's ticket.
		c.issueTicket(nonce)
		hash = t.Hash()
	}
	v, err := c.reserveFrom(records, hash, o, true)
	if err != nil {
		return err
	}
	c.Decisions.Count(!v.denied)
	c.replyReservation(v)
	return nil
}

// readReserver reads the record that expectRecords has begun to open for the ticket's subject i. If
// the subject is a secret, the record of its digest takes that one's place.
func (c *Context) readReserver(i int) (_ *subject.Record, err error) {
	m := &c.policies
	if err = m.records[i].Read(); err == nil && m.records[i].IsHidden() {
		digest := m.ticket.Subjects[i].Name
		m.records[i], err = m.work.OpenSecret(c.dbOf(digest), m.records[i], m.named[i].Name, digest)
	}
	return m.records[i], err
}

// reserveFrom decides on the call's ticket, which has this hash, for each of the records. If charges
// is set, it also reserves from all of them, or from none if any denies.
func (c *Context) reserveFrom(records []*subject.Record, hash uint64, o *policyOptions, charges bool) (v reservationOutcome, _ error) {
	t := &c.policies.ticket
	reservation := subject.Reservation{Ticket: hash, Nonce: t.Nonce, ExpiresAt: c.Now + o.ttl, ID: o.ID}
	for _, r := range records {
		if err := r.Prepare(&reservation); err != nil {
			return v, subjectError(err)
		}
	}
	for i, r := range records {
		if denial, allowed := r.CheckReservation(t.Estimates); !allowed {
			v.add(reservationOutcome{true, i, denial})
		}
	}
	for _, r := range records {
		if charges && !v.denied {
			v.Wait = max(v.Wait, r.Reserve(&reservation))
		}
		r.Save()
	}
	return v, nil
}

func (c *Context) replyReservation(v reservationOutcome) {
	m, wait := &c.policies, subject.Millis(v.Wait)
	denier := m.named[v.subjectIndex]
	if c.Session.Typed {
		outcome, decision := Reservation{Allowed: !v.denied, Wait: wait}, Decision{Wait: wait}
		if v.denied {
			outcome.DeniedBy = &DeniedBy{string(denier.Name), string(bytes.ToLower(denier.Policy)), v.Name}
		} else {
			outcome.Ticket, decision.Granted = string(m.ticketText), 1
		}
		c.writeDecision(decision)
		writeDocument(c, outcome)
		return
	}
	c.Reply.Array(4)
	c.Reply.Flag(!v.denied)
	if !v.denied {
		c.Reply.Bulk(m.ticketText)
		c.Reply.Int(wait)
		c.Reply.Null()
		return
	}
	c.Reply.Null()
	c.Reply.Int(wait)
	c.Reply.Array(3)
	c.Reply.Bulk(denier.Name)
	c.Reply.Bulk(denier.Policy)
	c.Reply.String(v.Name)
}

// parseSettlement sets the call's ticket, and returns the actual costs.
func (c *Context) parseSettlement() (subject.Costs, error) {
	t := &c.policies.ticket
	if err := t.Parse(c.Args[1]); err != nil {
		return nil, subjectError(err)
	}
	o, err := c.parsePolicyOptions(c.Args[2:], withCosts)
	if err != nil {
		return nil, err
	}
	c.policies.named = append(c.policies.named[:0], t.Subjects...)
	policies := c.ticketPolicies(len(t.Subjects))
	for i, ref := range t.Subjects {
		// A subject whose policy has left the file is passed over, so that the others are still settled.
		policies[i], _ = c.policyFor(ref.Name, ref.Policy)
	}
	return o.Costs, checkUnits(o.Costs, policies, t.Estimates)
}

func settle(c *Context) error {
	actual, err := c.parseSettlement()
	if err != nil {
		return err
	}
	records := c.expectRecords()
	prefetchAll(records)
	settled, hash := false, c.policies.ticket.Hash()
	for _, r := range records {
		settled = r.Read() == nil && c.settleWith(r, hash, actual) || settled
	}
	c.replyOutcome(settled)
	return nil
}

func (c *Context) settleWith(r *subject.Record, hash uint64, actual subject.Costs) (settled bool) {
	settled = r.Settle(hash, c.policies.ticket.Estimates, actual)
	if settled {
		r.Save()
	}
	return settled
}
