package command

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

// UserKinds is a set of kinds of restricted user. A command whose OpenTo is empty is closed
// to all of them, so a new command gives nothing away until someone has decided that it may.
type UserKinds uint8

const (
	// Deciders are the users with the role decide.
	Deciders UserKinds = 1 << iota
	// Monitors are the users with the role monitor or viewer.
	Monitors
	// Tenants are the users with a scope. A command that names keys or channels is always
	// open to them, since permit checks those names. Any other command may be opened to
	// them only if its handler shows and changes nothing outside the user's scope.
	Tenants

	// Anyone is every kind of restricted user.
	Anyone = Deciders | Monitors | Tenants
)

// probeKey is the key that the Go client charges after an outage, to learn whether writes are answered
// again. Every user may adjust it, because the client would mistake a NOPERM error for such an answer.
const probeKey = "sluice:probe"

var errNoAuth = errors.New("NOAUTH Authentication required.")

// IsRestricted reports whether each call of the session must be checked, because it has not
// authenticated or its user has a scope or a limited role.
func (s *Session) IsRestricted() bool { return s.User == nil || s.User.IsRestricted() }

// needsPermit is small enough to be inlined, which spares most calls a call of permit.
func (s *Session) needsPermit(spec *Spec) bool { return spec.Flags&Admin != 0 || s.IsRestricted() }

// permit is the one check of who may make a call, whether it comes from a
// connection, a front end, a transaction, a script or another node.
func (s *Session) permit(spec *Spec, args [][]byte) error {
	user := s.User
	switch {
	case !s.needsPermit(spec) || spec.Flags&BeforeAuth != 0:
		return nil
	case user == nil:
		return errNoAuth
	case spec.followsFailovers(args):
		return nil
	case !spec.isOpenTo(user):
		return fmt.Errorf("NOPERM User %s has no permissions to run the '%s' command", user.Name, spec.Name)
	case spec.Flags&OnTicket != 0:
		return permitTicket(user, args[1])
	case spec.Flags&(NamesSubjects|OnDigest) != 0:
		keys := spec.Keys.within(args)
		for i := keys.First; i <= keys.Last; i += keys.Step {
			// Each subject is followed by its policy.
			if err := PermitSubject(user, args[i], args[i+1]); err != nil {
				return err
			}
		}
		return nil
	case spec.Name == "rl.adjust" && string(args[1]) == probeKey:
		return nil
	case spec.PolicyAt > 0:
		return permitPolicy(user, args[spec.PolicyAt])
	}
	for key := range spec.KeysOf(args) {
		if err := PermitKey(user, key); err != nil {
			return err
		}
	}
	// A pattern is judged as a name. It may still match others' channels, whose messages AppendMessages leaves out.
	for channel := range spec.ChannelsOf(args) {
		if !user.Scope.HasKey(channel) {
			return fmt.Errorf("NOPERM User %s has no permissions to access the '%s' channel", user.Name, Excerpt(channel))
		}
	}
	return nil
}

// mayHear reports whether the session's user, as it now stands, may be sent a channel's messages.
func (s *Session) mayHear(channel string) bool {
	if s.User != nil && isSentinelChannel([]byte(channel)) {
		return true
	}
	return !s.IsRestricted() || s.User != nil && s.User.Role <= access.Admin && s.User.Scope.HasKey([]byte(channel))
}

func (s *Spec) isOpenTo(user *access.User) bool {
	namesItsScope := s.Keys != KeyRange{} || s.Channels != KeyRange{} || s.Flags&OnTicket != 0
	switch {
	case s.Flags&Admin != 0:
		return user.Role == access.Admin && user.Scope == nil
	case user.Scope != nil && s.OpenTo&Tenants == 0 && !namesItsScope:
		return false
	case user.Role == access.Decide:
		return s.OpenTo&Deciders != 0
	case user.Role == access.Monitor:
		return s.OpenTo&Monitors != 0
	case user.Role == access.Viewer:
		return s.OpenTo&Monitors != 0 || s.Flags&Reads != 0
	}
	return true
}

// PermitKey returns a NOPERM error if the user may not name a key.
func PermitKey(user *access.User, key []byte) error {
	if !OwnsKey(user, key) {
		return fmt.Errorf("NOPERM User %s has no permissions to access the '%s' key", user.Name, Excerpt(key))
	}
	return nil
}

// OwnsKey reports whether a user may name a key. A key that holds a subject's state is judged by that
// subject and its policy. Otherwise a user could reset with DEL a subject that RL.POLICY RESET would
// refuse.
func OwnsKey(user *access.User, key []byte) bool {
	switch {
	case user.Scope == nil && user.Role != access.Decide:
		return true
	case bytes.HasPrefix(key, []byte(SharedPrefix)):
		return false
	case bytes.HasPrefix(key, []byte(policy.KeyPrefix)):
		// A plain limiter under such a key would lock its subject out, so deciders may make none.
		policyName, _, name, parsed := policy.ParseKey(key)
		return parsed && user.Role != access.Decide && user.Scope.HasPolicy(policyName) && user.Scope.HasKey(name)
	}
	return user.Scope.HasKey(key)
}

// PermitSubject returns a NOPERM error if the user may not name a subject under a policy.
func PermitSubject(user *access.User, name, policyName []byte) error {
	if err := permitPolicy(user, policyName); err != nil || user.Scope.HasKey(name) {
		return err
	}
	// A subject may be an API key, and this error may be logged.
	return fmt.Errorf("NOPERM User %s has no permissions to access this subject, which matches none of the user's keys", user.Name)
}

func permitPolicy(user *access.User, name []byte) error {
	if !user.Scope.HasPolicy(name) {
		return fmt.Errorf("NOPERM User %s has no permissions to access the '%s' policy", user.Name, Excerpt(name))
	}
	return nil
}

func permitTicket(user *access.User, text []byte) error {
	if user.Scope == nil {
		return nil
	}
	var ticket subject.Ticket
	_ = ticket.Parse(text) // a text that is no ticket has no subjects, and the handler refuses it
	for _, ref := range ticket.Subjects {
		err := PermitSubject(user, ref.Name, ref.Policy)
		if policy.IsDigest(ref.Name) {
			// The user's keys cannot match a digest. They were checked against the secret when the
			// ticket was issued, and no one can make up a ticket.
			err = permitPolicy(user, ref.Policy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PermitAdjustment returns a NOPERM error if a user with the role decide asks for a refund, because a
// large refund would reset the limiter.
func PermitAdjustment(user *access.User, delta int64) error {
	if delta < 0 && user.Role == access.Decide {
		return fmt.Errorf("NOPERM User %s has no permissions to refund usage", user.Name)
	}
	return nil
}

// Scope returns the keys and policies that the call's user is confined to, or nil if there is no such limit.
func (c *Context) Scope() *access.Scope { return c.Session.User.Scope }
