package command

import (
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

// DigestOf returns the name under which a secret subject is stored. It is valid until the next call.
func (c *Context) DigestOf(secret []byte) []byte {
	c.digest = policy.AppendDigest(c.digest[:0], secret)
	return c.digest
}

// MayNameSecret reports whether any call of a command could name a subject that its policy keeps secret.
func (c *Context) MayNameSecret(spec *Spec) bool {
	return spec.Flags&NamesSubjects != 0 && c.Policies.HasSecrets()
}

// NamesSecret reports whether a call names a subject that its policy keeps secret. Such a call also
// needs the shard of the subject's digest.
func (c *Context) NamesSecret(spec *Spec, args [][]byte) bool {
	return c.MayNameSecret(spec) && c.namesSecret(spec, args)
}

func (c *Context) namesSecret(spec *Spec, args [][]byte) bool {
	keys := spec.Keys.within(args)
	for i := keys.First; i <= keys.Last; i += keys.Step {
		// Each subject is followed by its policy.
		if c.Policies.Hides(args[i], args[i+1]) {
			return true
		}
	}
	return false
}

// NameSubjects rewrites each subject that is an IP address to its canonical form. The form decides the
// subject's shard, so this must be done before the call is routed.
func (s *Spec) NameSubjects(args [][]byte) {
	if s.Flags&NamesSubjects != 0 {
		s.nameSubjects(args)
	}
}

func (s *Spec) nameSubjects(args [][]byte) {
	// This is the general case below, but quicker for RL.CHECK.
	if s.Flags&OnSubject != 0 {
		args[1] = policy.Canonical(args[1])
		return
	}
	keys := s.Keys.within(args)
	for i := keys.First; i <= keys.Last; i += keys.Step {
		args[i] = policy.Canonical(args[i])
	}
}

// yieldSubjects yields the subjects of a ticket. An invalid ticket has none, so its call needs no
// shard and is simply refused.
func yieldSubjects(text []byte, yield func([]byte) bool) {
	var t subject.Ticket
	_ = t.Parse(text)
	for i := 0; i < len(t.Subjects) && yield(t.Subjects[i].Name); {
		i++
	}
}

// SharedPrefix starts the keys of the limiters that new subjects share while memory is full.
const SharedPrefix = "sluice:shared:"
