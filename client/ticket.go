package client

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/limiter"
)

const (
	// localTicketPrefix starts the ticket of a reservation that was decided without the server.
	localTicketPrefix = "local:"
	// defaultTicketTTL is the server's default.
	defaultTicketTTL = 10 * time.Minute
)

// An issuedTicket is what the client remembers of a reservation, in order to settle it.
type issuedTicket struct {
	Reservation
	subjects            []Subject
	estimate            []Option
	issuedAt, expiresAt clockTime
	settled             bool
}

// localTicket returns the ticket that a request gets in an outage. The request has an ID, so only
// a repeat of it gets the same one.
func localTicket(request call) string {
	return localTicketPrefix + strconv.FormatUint(maphash.String(digestSeed, strings.Join(request.words, "\n")), 16)
}

// digestTicket returns the key under which the fallback remembers a ticket.
func digestTicket(ticket string) uint64 { return maphash.String(digestSeed, ticket) }

func (f *fallback) rememberTicket(r Reservation, subjects []Subject, opts callOptions) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	now := clock()
	f.tickets.Add(digestTicket(r.Ticket), issuedTicket{
		Reservation: r, subjects: slices.Clone(subjects), estimate: opts.units,
		issuedAt: now, expiresAt: timeAfter(now, cmp.Or(opts.ttl, defaultTicketTTL)),
	})
}

// recallReservation recognises a repeat of a request that was admitted in an outage. The server
// cannot, because the estimate is reported as part of a sum.
func (f *fallback) recallReservation(request call) (Reservation, bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	issued, found := f.tickets.Peek(digestTicket(localTicket(request)))
	return issued.Reservation, found && clock() < issued.issuedAt+duration(limiter.ReceiptLifetime)
}

// closeTicket marks a ticket as settled, and reports whether it was open.
func (f *fallback) closeTicket(ticket string) (issuedTicket, bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	key := digestTicket(ticket)
	issued, found := f.tickets.Peek(key)
	if !found || issued.settled || issued.expiresAt <= clock() {
		return issued, false
	}
	issued.settled = true
	if issued.Outage == nil {
		f.tickets.Remove(key) // the server recognises the repeats of its own reservations
	} else {
		f.tickets.Add(key, issued)
	}
	return issued, true
}

// settleLocally corrects the estimate of a reservation that was decided without the server. The
// difference is reported like any other usage from an outage.
func (c *Client) settleLocally(ticket string, actual []Option) (settled bool) {
	open, isOpen := c.fallback.closeTicket(ticket)
	if !isOpen {
		return false
	}
	var difference callOptions
	for _, unit := range actual {
		unit.amount -= callOptions{units: open.estimate}.costIn(unit.text)
		difference.units = append(difference.units, unit)
	}
	var claims []claim
	for _, s := range open.subjects {
		c.noteIfUnlearnt(s, difference)
		claims = append(claims, c.claimsOf(s, difference)...)
	}
	c.fallback.mutex.Lock()
	defer c.fallback.mutex.Unlock()
	for _, claim := range claims {
		c.fallback.charge(claim, clock())
	}
	return true
}
