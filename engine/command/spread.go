package command

import (
	"errors"
	"slices"

	"github.com/tidwall/redcon"
)

// In a cluster of several groups, a command with a spread handler runs in parts,
// one for each group that it needs. Each part is atomic, but the whole is not.
// If any part fails the reply is an error, and never what the others found.

// RunSpread runs a request that Route found to be Spread, and writes its reply.
// No shard may be held, since it waits for other nodes.
func (c *Context) RunSpread(r *Request) {
	c.Args, c.Spreading, c.Reply.RESP3 = r.Args, r, c.Session.RESP3
	if err := r.Spec.Spread(c); err != nil {
		if errors.Is(err, ErrUnknown) {
			err = r.Spec.Unconfirmed()
		}
		c.Reply.Error(r.Spec.explain(err).Error())
	}
	c.Spreading = nil
}

// NewPart returns a request that runs a call as the same user and in the same database.
// Its reply is in RESP2, whatever the client speaks, because it will be merged with others.
func (c *Context) NewPart(call Call) Request {
	return Request{Profile: &Profile{User: c.Session.User, DB: c.Session.DB}, Call: call}
}

// RunParts runs each part in its group. If any fails, it returns one error for the
// whole call, which says "not executed" only if no part has run.
func (c *Context) RunParts(parts []Request) (failure error) {
	c.Cluster.Run(parts)
	anyRan := false
	for i := range parts {
		part := &parts[i]
		if part.Err == nil {
			part.Err = ErrorIn(part.Reply)
		}
		if failure == nil || errors.Is(part.Err, ErrUnknown) {
			failure = part.Err
		}
		anyRan = anyRan || !errors.Is(part.Err, ErrNotRun)
	}
	if anyRan && errors.Is(failure, ErrNotRun) {
		return ErrUnknown
	}
	return failure
}

// Gather is RunParts that also parses the replies, so that they can be merged.
func (c *Context) Gather(parts []Request) ([]redcon.RESP, error) {
	if err := c.RunParts(parts); err != nil {
		return nil, err
	}
	replies := make([]redcon.RESP, len(parts))
	for i := range parts {
		_, replies[i] = redcon.ReadNextRESP(parts[i].Reply)
	}
	return replies, nil
}

// Relay runs a call's only part, and replies what that does.
func (c *Context) Relay(part Request) error {
	replies, err := c.Gather([]Request{part})
	if err == nil {
		SameReply(c, replies)
	}
	return err
}

// Covers reports whether a spread call should run in a group. That is true of every
// group, unless the call is itself a part that a split has cut in two.
func (c *Context) Covers(group Extent) bool {
	part := c.Spreading.Part
	return part == Extent{} || part.First <= group.First && group.First < part.End
}

// Broadcast runs a call on each group.
func (c *Context) Broadcast(call Call) ([]redcon.RESP, error) {
	var parts []Request
	for _, group := range c.Cluster.Layout().Groups {
		if c.Covers(group) {
			part := c.NewPart(call)
			part.Part = group
			parts = append(parts, part)
		}
	}
	return c.Gather(parts)
}

// A Merger writes one reply from those of the groups.
type Merger func(c *Context, replies []redcon.RESP)

// OnAllGroups returns the spread handler of a command that each group runs as it is.
func OnAllGroups(merge Merger) func(*Context) error {
	return func(c *Context) error {
		replies, err := c.Broadcast(c.Spreading.Call)
		if err == nil {
			merge(c, replies)
		}
		return err
	}
}

// SplitByKey makes a part for each group that has some of the items, which are
// runs of size arguments that start with a key. It returns each item's part too.
func (c *Context) SplitByKey(items [][]byte, size int) (parts []Request, partOf []int) {
	layout, byGroup := c.Cluster.Layout(), make(map[int]int)
	for item := range slices.Chunk(items, size) {
		group := layout.OfKey(item[0])
		index, exists := byGroup[group]
		if !exists {
			index, byGroup[group] = len(parts), len(parts)
			parts = append(parts, c.NewPart(Call{c.Spreading.Spec, [][]byte{c.Args[0]}}))
		}
		parts[index].Args, partOf = append(parts[index].Args, item...), append(partOf, index)
	}
	return parts, partOf
}

// SumReplies is a Merger that adds up integers.
func SumReplies(c *Context, replies []redcon.RESP) {
	var total int64
	for _, reply := range replies {
		total += reply.Int()
	}
	c.Reply.Int(total)
}

// SameReply is a Merger for a command to which all groups give the same reply.
func SameReply(c *Context, replies []redcon.RESP) {
	c.Reply.Buffer = append(c.Reply.Buffer, replies[0].Raw...)
}

// JoinArrays is a Merger that makes one array of the items of all.
func JoinArrays(c *Context, replies []redcon.RESP) {
	count := 0
	for _, reply := range replies {
		count += reply.Count
	}
	c.Reply.Array(count)
	for _, reply := range replies {
		c.Reply.Buffer = append(c.Reply.Buffer, reply.Data...)
	}
}

// NextItem takes the first item off an array.
func NextItem(array *redcon.RESP) redcon.RESP {
	size, item := redcon.ReadNextRESP(array.Data)
	array.Data = array.Data[size:]
	return item
}
