package cluster

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/field"
	"github.com/sluicedb/sluice/shard"
)

// A message takes requests to the leader of their group. Its numbers are
// uvarints, and bytes follow their length.
//
//	message:  group | first shard | end of its shards | request...
//	request:  opening (1 byte) | session, unless it is the last one's | state, if it has any | call
//	session:  room | profile
//	state:    token | the part's first shard and end | count of watches | (token | shard)... | count of queued calls | call...
//	call:     count of arguments | argument...
//
// The answer has an outcome for each request: one of the constants below, or
// the reply's length plus firstLength and then the reply.
type message struct {
	group    command.Extent
	data     []byte
	requests []*command.Request
	// profile is that of the last request, if the next may share its session.
	profile *command.Profile

	callers []*shard.RemoteCalls
	done    func()

	// These belong to the connection that it is on. trusted is when that last led to the group's leader.
	queued, trusted time.Time
	sent            bool
}

// The openings of requests.
const (
	sameSession = iota
	newSession
	sessionWithState
)

// The outcomes of requests.
const (
	notRun = iota
	noRoom
	firstLength
)

// The flags of a profile.
const (
	usesRESP3 = 1 << iota
	isTyped
)

func newMessage(group command.Extent) *message {
	m := &message{group: group, data: make([]byte, 0, 1<<10)}
	m.putNumbers(group.Group, group.First, group.End)
	return m
}

func (m *message) body() []byte { return m.data }

func (m *message) putNumbers(numbers ...int) {
	for _, number := range numbers {
		m.data = binary.AppendUvarint(m.data, uint64(number))
	}
}

func (m *message) putText(text string) {
	m.data = field.AppendBytes(m.data, text)
}

func (m *message) putCall(args [][]byte) {
	data := binary.AppendUvarint(m.data, uint64(len(args)))
	for _, arg := range args {
		data = field.AppendBytes(data, arg)
	}
	m.data = data
}

// add keeps callers apart, so that one whose replies are too large costs no other its own.
func (m *message) add(r *command.Request, room int, isNewCaller bool) {
	hasState := r.Token != 0 || r.Part != command.Extent{}
	switch {
	case hasState:
		m.putNumbers(sessionWithState, max(0, room))
		m.putProfile(r.Profile, len(r.Queue) > 0)
		m.putState(r)
		m.profile = nil
	case isNewCaller || r.Profile != m.profile:
		m.putNumbers(newSession, max(0, room))
		m.putProfile(r.Profile, false)
		m.profile = r.Profile
	default:
		m.data = append(m.data, sameSession)
	}
	m.putCall(r.Args)
	m.requests = append(m.requests, r)
}

// putProfile leaves out the connection's name unless a transaction could ask for it.
func (m *message) putProfile(p *command.Profile, withName bool) {
	flags, name := 0, ""
	for flag, set := range [...]bool{usesRESP3: p.RESP3, isTyped: p.Typed} {
		if set {
			flags |= flag
		}
	}
	if withName {
		name = p.Name
	}
	m.putNumbers(flags, p.DB, int(p.User.Role))
	m.putText(p.User.Name)
	m.putText(p.User.Scope.String())
	m.putText(name)
}

func (m *message) putState(r *command.Request) {
	m.data = binary.AppendUvarint(m.data, r.Token)
	m.putNumbers(r.Part.First, r.Part.End, len(r.Watches))
	for _, watch := range r.Watches {
		m.data = binary.AppendUvarint(m.data, watch.Token)
		m.putNumbers(watch.Shard)
	}
	m.putNumbers(len(r.Queue))
	for _, call := range r.Queue {
		m.putCall(call.Args)
	}
}

// receive gives the requests their replies, which point into the answer.
func (m *message) receive(answer []byte) {
	d := field.Reader{Rest: answer}
	for _, request := range m.requests {
		switch outcome := d.Number(); {
		case outcome >= firstLength:
			request.Reply = d.Take(int(outcome - firstLength))
		case outcome == noRoom:
			request.Err = shard.ErrNoRoom
		}
		if d.Failed {
			request.Reply, request.Err = nil, request.Spec.Unconfirmed()
		}
	}
	m.done()
}

// fail is for a message that may or may not have run.
func (m *message) fail() {
	for _, request := range m.requests {
		request.Err = request.Spec.Unconfirmed()
	}
	m.done()
}

var errMalformed = errors.New("a malformed message")
