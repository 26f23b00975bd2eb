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
	c.args, c.spreading, c.Reply.RESP3 = r.Args, r, c.Session.RESP3
	if err := r.Spec.spread(c); err != nil {
		if errors.Is(err, ErrUnknown) {
			err = r.Spec.Unconfirmed()
		}
		c.Reply.Error(err.Error())
	}
	c.spreading = nil
}

// newPart returns a part of the call at hand. Its reply is for merging, so it is in RESP2.
func (c *Context) newPart(call Call) Request {
	return Request{Profile: &Profile{User: c.Session.User, DB: c.Session.DB}, Call: call}
}

// runParts returns the error that stands for all the parts, if any has failed.
func (c *Context) runParts(parts []Request) (failure error) {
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

// gather is runParts for parts whose replies are merged.
func (c *Context) gather(parts []Request) ([]redcon.RESP, error) {
	if err := c.runParts(parts); err != nil {
		return nil, err
	}
	replies := make([]redcon.RESP, len(parts))
	for i := range parts {
		_, replies[i] = redcon.ReadNextRESP(parts[i].Reply)
	}
	return replies, nil
}

// relay runs a call's only part, and replies what that does.
func (c *Context) relay(part Request) error {
	replies, err := c.gather([]Request{part})
	if err == nil {
		sameReply(c, replies)
	}
	return err
}

// covers is true of all groups, unless the call at hand is itself a part.
func (c *Context) covers(group Extent) bool {
	part := c.spreading.Part
	return part == Extent{} || part.First <= group.First && group.First < part.End
}

// broadcast runs a call on each group.
func (c *Context) broadcast(call Call) ([]redcon.RESP, error) {
	var parts []Request
	for _, group := range c.Cluster.Layout().Groups {
		if c.covers(group) {
			part := c.newPart(call)
			part.Part = group
			parts = append(parts, part)
		}
	}
	return c.gather(parts)
}

// A merger writes one reply from those of the groups.
type merger func(c *Context, replies []redcon.RESP)

// onAllGroups returns the spread handler of a command that each group runs as it is.
func onAllGroups(merge merger) func(*Context) error {
	return func(c *Context) error {
		replies, err := c.broadcast(c.spreading.Call)
		if err == nil {
			merge(c, replies)
		}
		return err
	}
}

// splitByKey makes a part for each group that has some of the items, which are
// runs of size arguments that start with a key. It returns each item's part too.
func (c *Context) splitByKey(items [][]byte, size int) (parts []Request, partOf []int) {
	layout, byGroup := c.Cluster.Layout(), make(map[int]int)
	for item := range slices.Chunk(items, size) {
		group := layout.OfKey(item[0])
		index, exists := byGroup[group]
		if !exists {
			index, byGroup[group] = len(parts), len(parts)
			parts = append(parts, c.newPart(Call{c.spreading.Spec, [][]byte{c.args[0]}}))
		}
		parts[index].Args, partOf = append(parts[index].Args, item...), append(partOf, index)
	}
	return parts, partOf
}

func sumOverKeys(c *Context) error {
	parts, _ := c.splitByKey(c.args[1:], 1)
	replies, err := c.gather(parts)
	if err == nil {
		sum(c, replies)
	}
	return err
}

func spreadMGet(c *Context) error {
	parts, partOf := c.splitByKey(c.args[1:], 1)
	replies, err := c.gather(parts)
	if err != nil {
		return err
	}
	c.Reply.Array(len(partOf))
	for _, part := range partOf {
		if value := nextItem(&replies[part]); value.Data == nil {
			c.Reply.Null()
		} else {
			c.Reply.Bulk(value.Data)
		}
	}
	return nil
}

func sum(c *Context, replies []redcon.RESP) {
	var total int64
	for _, reply := range replies {
		total += reply.Int()
	}
	c.Reply.Int(total)
}

// sameReply is for a command to which all groups reply alike.
func sameReply(c *Context, replies []redcon.RESP) {
	c.Reply.Buffer = append(c.Reply.Buffer, replies[0].Raw...)
}

func joinArrays(c *Context, replies []redcon.RESP) {
	count := 0
	for _, reply := range replies {
		count += reply.Count
	}
	c.Reply.Array(count)
	for _, reply := range replies {
		c.Reply.Buffer = append(c.Reply.Buffer, reply.Data...)
	}
}

// nextItem takes the first item off an array.
func nextItem(array *redcon.RESP) redcon.RESP {
	size, item := redcon.ReadNextRESP(array.Data)
	array.Data = array.Data[size:]
	return item
}
