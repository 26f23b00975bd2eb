package ratelimit

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/subject"
)

// Across groups, a reservation is made with each subject by itself, and taken
// back if any denies. So a failure can leave an estimate charged, but a ticket is
// never issued unless all its subjects have paid. Each subject settles once by
// itself, so a settlement that has failed is completed by sending it again.

// The steps of SLUICE.HOLD.
const (
	// lookStep decides without charging. It comes first, so that a caller who will be denied does not
	// briefly take tokens that others could use.
	lookStep   = "look"
	takeStep   = "take"
	cancelStep = "cancel"
	settleStep = "settle"
)

// holdStep replies to a look or a take with whether it is denied, the wait, the
// limit's name, and the nonce of an earlier ticket with this ID or else 0. A take
// that finds another nonce than its own does nothing.
func holdStep(c *Context) error {
	t, step := &c.policies.ticket, string(c.Args[4])
	if err := t.Parse(c.Args[2]); err != nil {
		return subjectError(err)
	}
	index, err := command.ParseBounded("index", c.Args[3], 0, int64(len(t.Subjects)-1))
	if err != nil {
		return err
	}
	o, err := c.parsePolicyOptions(c.Args[5:], withCosts|withTTL|withID)
	if err != nil {
		return err
	}
	var r *subject.Record
	if ref := t.Subjects[index]; bytes.Equal(ref.Name, c.Args[1]) {
		r, err = c.openSubject(ref.Name, ref.Policy)
	} else {
		// The ticket has the digest of the subject that the call names.
		_, r, err = c.openSecret(c.Args[1], ref.Policy)
	}
	if step == settleStep {
		c.Reply.Flag(err == nil && c.settleWith(r, t.Hash(), o.Costs))
		return nil
	}
	if err != nil {
		return err
	}
	var v reservationOutcome
	switch nonce := r.Recall(o.ID); {
	case step == cancelStep:
		r.Cancel(t.Hash(), o.ID)
		r.Save()
	case nonce == 0 || nonce == t.Nonce:
		o.ttl = cmp.Or(o.ttl, usualTicketLifetime)
		if v, err = c.reserveFrom([]*subject.Record{r}, t.Hash(), o, step == takeStep); err != nil {
			return err
		}
		if v.denied || step == takeStep && index == 0 {
			c.Decisions.Count(!v.denied)
		}
		fallthrough
	default:
		c.Reply.Array(4)
		c.Reply.Flag(v.denied)
		c.Reply.Int(subject.Millis(v.Wait))
		c.Reply.String(v.Name)
		c.Reply.Int(int64(nonce))
		return nil
	}
	c.Reply.OK()
	return nil
}

// holdEach runs a step for the ticket's subjects from first up to, but not including, end.
func (c *Context) holdEach(step string, ticketText []byte, first, end int, options [][]byte) ([]redcon.RESP, error) {
	profile := &command.Profile{User: c.PrivilegedUser(), DB: c.Session.DB}
	var parts []command.Request
	for i := first; i < end; i++ {
		args := [][]byte{c.policies.named[i].Name, ticketText, strconv.AppendInt(nil, int64(i), 10), []byte(step)}
		parts = append(parts, command.Request{Profile: profile, Call: c.Table.NewCall("sluice.hold", slices.Concat(args, options)...)})
	}
	if len(parts) == 0 {
		return nil, nil
	}
	return c.Gather(parts)
}

// A spreadReservation is RL.RESERVE over several groups.
type spreadReservation struct {
	c       *Context
	options [][]byte
	nonce   uint64
	reservationOutcome
}

func spreadReserve(c *Context) error {
	o, err := c.parseReservation()
	if err != nil {
		return err
	}
	all := len(c.policies.ticket.Subjects)
	s := spreadReservation{c: c, options: c.Args[2+2*all:], nonce: subject.NewNonce()}
	if _, err = s.run(lookStep, 0, all); errors.Is(err, command.ErrUnknown) {
		return command.ErrNotRun
	}
	if err == nil && !s.denied {
		// With an ID, the call may have been admitted before, and then its charges must
		// stay. If not, a retry makes use of them.
		err = s.take(all)
		if mayRetry := o.ID != nil && (errors.Is(err, command.ErrUnknown) || errors.Is(err, command.ErrNotRun)); s.denied || err != nil && !mayRetry {
			// If this fails, the estimates stand and the slots are freed when the ticket expires.
			_, _ = c.holdEach(cancelStep, c.issueTicket(s.nonce), 0, all, s.options)
		}
	}
	if err == nil {
		c.replyReservation(s.reservationOutcome)
	}
	return err
}

// take reserves from the first subject before the others, so that concurrent calls with the same ID
// agree there on one ticket.
func (s *spreadReservation) take(all int) error {
	changed, err := s.run(takeStep, 0, 1)
	if changed && err == nil {
		changed, err = s.run(takeStep, 0, 1)
	}
	if !changed && err == nil && !s.denied {
		if changed, err = s.run(takeStep, 1, all); errors.Is(err, command.ErrNotRun) {
			return command.ErrUnknown
		}
	}
	if changed && err == nil {
		return subjectError(subject.ErrIDReused)
	}
	return err
}

// run takes a step, and reports whether a subject knows the ID by another nonce.
// Unless it is too late for that, the ticket takes on that nonce.
func (s *spreadReservation) run(step string, first, end int) (changed bool, _ error) {
	replies, err := s.c.holdEach(step, s.c.issueTicket(s.nonce), first, end, s.options)
	for i := range replies {
		reply := &replies[i]
		denied, wait, name, nonce := command.NextItem(reply).Int() == 1, command.NextItem(reply).Int(), command.NextItem(reply).String(), uint64(command.NextItem(reply).Int())
		if wait < 0 {
			wait = limiter.Never
		}
		s.add(reservationOutcome{denied, first + i, subject.Denial{Name: name, Wait: wait}})
		if nonce != 0 && nonce != s.nonce && !changed {
			changed = true
			if first == 0 {
				s.nonce = nonce
			}
		}
	}
	return changed, err
}

func spreadSettle(c *Context) error {
	if _, err := c.parseSettlement(); err != nil {
		return err
	}
	replies, err := c.holdEach(settleStep, c.Args[1], 0, len(c.policies.ticket.Subjects), c.Args[2:])
	if err == nil {
		c.replyOutcome(slices.ContainsFunc(replies, func(reply redcon.RESP) bool { return reply.Int() == 1 }))
	}
	return err
}
