package cluster

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/engine/field"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/commit"
)

// A forwardedBatch is a message from another node, which this node runs as the leader of its group. It
// is never forwarded again.
type forwardedBatch struct {
	// id is the message's number on its connection.
	id    uint64
	batch *shard.Batch
	// ticket says when it can be answered.
	ticket *commit.Ticket

	args [][]byte
	// callers are reused, and the first inUse are in the batch.
	callers []*shard.Caller
	inUse   int
	// profile is the last one that was read. The next is mostly the same.
	profile *command.Profile
	users   map[string]*access.User
}

var idleForwardedBatches = sync.Pool{New: func() any { return new(forwardedBatch) }}

// run executes a message. The forwardedBatch keeps pointing into it until answer.
func (r *Router) run(body []byte) (*forwardedBatch, error) {
	a := idleForwardedBatches.Get().(*forwardedBatch)
	a.batch = r.takeBatch()
	if err := a.decode(body, r.node.Shards().Len()); err != nil {
		r.recycle(a)
		return nil, err
	}
	a.batch.Execute()
	a.batch.Commit()
	a.ticket = a.batch.PinnedTicket()
	return a, nil
}

// answer appends the answer to a forwardedBatch whose ticket is resolved, and recycles it.
func (r *Router) answer(data []byte, a *forwardedBatch) []byte {
	defer r.recycle(a)
	a.batch.Poll()
	for i := range a.batch.Len() {
		if !a.batch.Ran(i) {
			data = append(data, notRun)
		} else if reply := a.batch.Replies(i, i+1); len(reply) == 0 {
			data = append(data, noRoom)
		} else {
			data = append(binary.AppendUvarint(data, uint64(len(reply)+firstLength)), reply...)
		}
	}
	return data
}

func (r *Router) recycle(a *forwardedBatch) {
	r.returnBatch(a.batch)
	clear(a.args)
	a.batch, a.args, a.inUse = nil, shard.Reuse(a.args), 0
	idleForwardedBatches.Put(a)
}

func (a *forwardedBatch) decode(body []byte, shards int) error {
	d := &field.Reader{Rest: body}
	group := command.Extent{Group: d.Below(shards), First: d.Below(shards), End: d.Below(shards + 1)}
	if group.First >= group.End {
		return errMalformed
	}
	a.batch.Pin(group)
	var caller *shard.Caller
	for len(d.Rest) > 0 && !d.Failed {
		opening := d.Below(sessionWithState + 1)
		if opening == sameSession {
			if caller == nil {
				return errMalformed
			}
			a.batch.Add(caller, a.decodeArgs(d))
			continue
		}
		caller = a.newCaller(d.Below(math.MaxInt))
		request := command.Request{Profile: a.decodeProfile(d)}
		if opening == sessionWithState {
			a.decodeState(d, &request, shards)
			request.Call = a.decodeCall(d)
		} else {
			request.Args = a.decodeArgs(d)
		}
		caller.Attach(&request)
		a.batch.Add(caller, request.Args)
	}
	if d.Failed {
		return errMalformed
	}
	return nil
}

func (a *forwardedBatch) newCaller(room int) *shard.Caller {
	if a.inUse == len(a.callers) {
		a.callers = append(a.callers, new(shard.Caller))
	}
	caller := a.callers[a.inUse]
	a.inUse++
	caller.Room, caller.Overflowed = room, false
	return caller
}

// decodeProfile takes the user as given: the node that the client is connected to has checked who it is.
func (a *forwardedBatch) decodeProfile(d *field.Reader) *command.Profile {
	flags, db, user, name := d.Number(), d.Below(keyspace.Databases), a.decodeUser(d), d.Bytes()
	resp3, typed := flags&usesRESP3 != 0, flags&isTyped != 0
	if p := a.profile; p == nil || p.DB != db || p.RESP3 != resp3 || p.Typed != typed || p.User != user || p.Name != string(name) {
		a.profile = &command.Profile{User: user, DB: db, RESP3: resp3, Typed: typed, Name: string(name)}
	}
	return a.profile
}

// decodeUser remembers users by their encoding, so that a scope's patterns are not compiled for each call.
func (a *forwardedBatch) decodeUser(d *field.Reader) *access.User {
	const mostKept = 1024
	encoded := d.Rest
	role, name, scope := d.Below(access.Roles), d.Bytes(), d.Bytes()
	encoded = encoded[:len(encoded)-len(d.Rest)]
	user := a.users[string(encoded)]
	if user == nil {
		if a.users == nil || len(a.users) == mostKept {
			a.users = make(map[string]*access.User)
		}
		user = &access.User{Name: string(name), Role: access.Role(role), Scope: access.ParseScope(string(scope))}
		a.users[string(encoded)] = user
	}
	return user
}

func (a *forwardedBatch) decodeState(d *field.Reader, r *command.Request, shards int) {
	r.Token, r.Part = d.Number(), command.Extent{First: d.Below(shards), End: d.Below(shards + 1)}
	for range d.Count() {
		r.Watches = append(r.Watches, command.Watch{Token: d.Number(), Shard: d.Below(shards)})
	}
	for range d.Count() {
		r.Queue = append(r.Queue, a.decodeCall(d))
	}
}

func (a *forwardedBatch) decodeArgs(d *field.Reader) [][]byte {
	start, count := len(a.args), d.Count()
	d.Failed = d.Failed || count == 0
	for range count {
		a.args = append(a.args, d.Bytes())
	}
	return a.args[start:]
}

func (a *forwardedBatch) decodeCall(d *field.Reader) (call command.Call) {
	if call.Args = a.decodeArgs(d); !d.Failed {
		var err error
		call.Spec, err = catalog.Table.Lookup(call.Args)
		d.Failed = err != nil
	}
	return call
}
