package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/access"
)

// The errors of a call that a cluster could not answer.
var (
	ErrNotRun  = errors.New("TRYAGAIN not executed: the shard has no leader within reach")
	ErrUnknown = errors.New("UNKNOWN the command may or may not have been executed: the shard's leader lost its majority or did not answer")
	// ErrNoMajority is ErrNotRun on a node that hears from too few of the others.
	ErrNoMajority = fmt.Errorf("%w, and this node reaches no majority; if the other nodes are lost for good, see sluice cluster recover", ErrNotRun)
)

// A Request is a call with all that it needs of its session. So it can run on
// another node, or be sent again, whatever the session has done since.
type Request struct {
	Profile *Profile
	Call
	// Queue is the transaction of an EXEC.
	Queue []Call
	// Watches are those that EXEC checks, or that UNWATCH ends.
	Watches []Watch
	// Token names the first watch that WATCH makes, or a backup. For EXEC it is the client's ID.
	Token uint64
	// Part is set on a part of a spread call that has no keys, to the shards that it covers.
	Part Extent

	// One of these is set once the request is answered.
	Reply []byte
	Err   error
}

// Answered reports whether the request has its reply or its error.
func (r *Request) Answered() bool { return r.Reply != nil || r.Err != nil }

// Unconfirmed returns the error for a call whose group may or may not have run it.
func (s *Spec) Unconfirmed() error {
	// A read changes nothing, so whether it ran does not matter.
	if !s.MayWrite() {
		return ErrNotRun
	}
	return ErrUnknown
}

// Describe fills in r for a call that Admit has accepted. The request still shares memory with the
// session, so it may only be given to Route until Detach has been called.
func (s *Session) Describe(r *Request, spec *Spec, args [][]byte) {
	*r = Request{Call: Call{spec, args}}
	switch t := s.transaction; {
	case t != nil && spec.Flags&RunsQueue != 0 && !t.aborted:
		r.Queue, r.Watches = t.calls, s.watches
	case t != nil && spec.Flags&RunsQueue == 0:
		// What is not queued during MULTI is refused or ends it, and neither needs a shard.
		r.Spec = queued
	case spec.Flags&AddsWatches != 0:
		r.Watches = s.watches
	}
}

// Detach makes a described request independent of the session, and does to the
// session what running the call would. An error is the call's reply.
func (c *Context) Detach(r *Request) error {
	s := c.Session
	r.Profile = s.published.Load()
	switch {
	case r.Spec.Flags&AddsWatches != 0:
		r.Token, r.Watches = s.nextWatchToken(), nil
		return c.addWatches(r.Args[1:])
	case r.Spec.Flags&RunsQueue != 0:
		if i := slices.IndexFunc(r.Queue, func(call Call) bool { return call.Spec.Flags&OnThisNode != 0 }); i >= 0 {
			return fmt.Errorf("EXECABORT Transaction discarded: '%s' is about this node's connections, but the keys are on another node", r.Queue[i].Spec.Name)
		}
		r.Token, s.transaction, s.watches, s.size = uint64(s.ID), nil, nil, 0
		for i := range r.Queue {
			c.prepareScript(&r.Queue[i])
		}
	case r.Spec.Flags&Everywhere != 0:
		c.prepareScript(&r.Call)
	}
	return nil
}

// Abandon must be called when Route or Detach has refused a call. It ends the transaction if the call
// was EXEC.
func (c *Context) Abandon(spec *Spec) {
	if spec.Flags&RunsQueue != 0 {
		c.EndTransaction()
	}
}

// Attach turns s into the session in which a request from another node runs. r.Spec may be nil unless
// the request is an EXEC.
func (s *Session) Attach(r *Request) {
	*s = Session{ID: int64(r.Token), Profile: *r.Profile, watches: r.Watches, watchToken: r.Token, Backup: BackupProgress{token: r.Token}}
	s.IsPart = r.Part != Extent{}
	s.published.Store(r.Profile)
	if r.Spec != nil && r.Spec.Flags&RunsQueue != 0 {
		s.transaction = &transaction{calls: r.Queue}
	}
}

// ChangesProfile reports whether later calls of the session depend on how the request ends.
func (r *Request) ChangesProfile() bool {
	return slices.ContainsFunc(r.Queue, func(call Call) bool { return call.Spec.Flags&ChangesProfile != 0 })
}

// AdoptProfile is called once a transaction that ChangesProfile has run on another node. It runs the
// calls that changed the profile, such as SELECT, again on the client's own session.
func (c *Context) AdoptProfile(r *Request) {
	// A transaction that did not run gives an error or a null.
	if r.Err != nil || r.Reply[0] != '*' || r.Reply[1] == '-' {
		return
	}
	size := len(c.Reply.Buffer)
	for _, call := range r.Queue {
		if call.Spec.Flags&ChangesProfile != 0 {
			c.Run(call.Spec, call.Args)
		}
	}
	c.Reply.Buffer = c.Reply.Buffer[:size]
}

// clusterUser makes the calls that a client's own user may not, such as SLUICE.UNDO.
var clusterUser = &access.User{Name: "cluster", Role: access.Admin}

// PrivilegedUser returns an admin with the name of the call's user. It makes the internal
// calls that the user may not make, and the decision log still shows who caused them.
func (c *Context) PrivilegedUser() *access.User {
	return &access.User{Name: c.Session.User.Name, Role: access.Admin}
}

// NewCall returns a call that Sluice itself makes. The command must be in the table.
func (t *Table) NewCall(name string, args ...[]byte) Call {
	return Call{t.Find([]byte(name)), append([][]byte{[]byte(name)}, args...)}
}

// ErrorIn returns the error that a reply is, or nil if it is none.
func ErrorIn(reply []byte) error {
	if len(reply) == 0 || reply[0] != '-' {
		return nil
	}
	text := string(reply[1 : len(reply)-len("\r\n")])
	for _, known := range [...]error{ErrNotRun, ErrNoMajority, ErrUnknown} {
		if text == known.Error() {
			return known
		}
	}
	return errors.New(text)
}
