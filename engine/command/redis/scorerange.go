package redis

import (
	"bytes"
	"errors"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
)

const pageSyntax = " [WITHSCORES] [LIMIT offset count]"

var rangeCommands = []*command.Spec{
	{
		Name: "zrange", Syntax: "key start stop [BYSCORE|BYLEX] [REV]" + pageSyntax, Arity: -4, Keys: command.OneKey, Flags: command.Reads,
		Run: listScores(rangeQuery{flexible: true}), Summary: "Returns a range of a sorted set.",
	},
	{
		Name: "zrevrange", Syntax: "key start stop [WITHSCORES]", Arity: -4, Keys: command.OneKey, Flags: command.Reads,
		Run: listScores(rangeQuery{order: descending}), Summary: "Returns a range of ranks, from the highest score.",
	},
	{
		Name: "zrangebyscore", Syntax: "key min max" + pageSyntax, Arity: -4, Keys: command.OneKey, Flags: command.Reads,
		Run: listScores(rangeQuery{by: byScore}), Summary: "Returns the members within a range of scores.",
	},
	{
		Name: "zrevrangebyscore", Syntax: "key max min" + pageSyntax, Arity: -4, Keys: command.OneKey, Flags: command.Reads,
		Run: listScores(rangeQuery{by: byScore, order: descending}), Summary: "Returns the members within a range of scores, from the highest.",
	},
	{Name: "zcount", Syntax: "key min max", Arity: 4, Keys: command.OneKey, Flags: command.Reads, Run: countScores, Summary: "Counts the members within a range of scores."},
	{Name: "zremrangebyscore", Syntax: "key min max", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: removeScores(byScore), Summary: "Removes the members within a range of scores."},
	{Name: "zremrangebyrank", Syntax: "key start stop", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: removeScores(byRank), Summary: "Removes the members within a range of ranks."},
}

type direction bool

const (
	ascending  direction = false
	descending direction = true
)

// page narrows a range of ranks to count of them, after it has skipped some in
// this direction. A negative count takes all.
func (d direction) page(start, end int, skip, count int64) (pageStart, pageEnd int) {
	size := int64(end - start)
	if skip < 0 || skip >= size {
		return 0, 0
	}
	if count < 0 || count > size-skip {
		count = size - skip
	}
	if d == descending {
		return end - int(skip+count), end - int(skip)
	}
	return start + int(skip), start + int(skip+count)
}

// A measure is what the two ends of a range are given in.
type measure uint8

const (
	byRank measure = iota
	byScore
	byBytes
)

// openRange opens the call's sorted set, and finds the ranks from start up to,
// but not including, end that its next two arguments span.
func openRange(c *command.Context, by measure, order direction) (set collection.SortedSet, start, end int, err error) {
	low, high := c.Args[2], c.Args[3]
	if order == descending && by != byRank {
		low, high = high, low
	}
	// A bad range is reported before a key of the wrong kind.
	set, err = openSortedSet(c)
	switch by {
	case byScore:
		from, fromOK := parseScoreBound(low)
		to, toOK := parseScoreBound(high)
		if !fromOK || !toOK {
			err = errors.New("ERR min or max is not a float")
		} else if err == nil {
			start, end = set.CountBelow(from.score, from.open), set.CountBelow(to.score, !to.open)
		}
	case byBytes:
		if !isBytesBound(low) || !isBytesBound(high) {
			err = errors.New("ERR min or max not valid string range item")
		} else if err == nil {
			start, end = rankOfBytes(set, low, low[0] == '('), rankOfBytes(set, high, high[0] == '[')
		}
	case byRank:
		ranks, badRange := parseIndexRange(low, high)
		if badRange != nil {
			err = badRange
		} else if err == nil {
			start, end = ranks.within(set.Len())
			if order == descending {
				start, end = set.Len()-end, set.Len()-start
			}
		}
	}
	return set, start, max(start, end), err
}

type scoreBound struct {
	score float64
	open  bool
}

// parseScoreBound is as lenient as Redis, which takes no digits for 0.
func parseScoreBound(arg []byte) (bound scoreBound, ok bool) {
	arg, bound.open = bytes.CutPrefix(arg, []byte("("))
	if len(arg) == 0 {
		return bound, true
	}
	bound.score, ok = scanFloat(bytes.TrimLeft(arg, " \t\n\v\f\r"))
	return bound, ok
}

func isBytesBound(arg []byte) bool {
	return string(arg) == "-" || string(arg) == "+" || len(arg) > 0 && (arg[0] == '(' || arg[0] == '[')
}

func rankOfBytes(set collection.SortedSet, bound []byte, after bool) int {
	switch bound[0] {
	case '-':
		return 0
	case '+':
		return set.Len()
	}
	return set.CountBefore(bound[1:], after)
}

func countScores(c *command.Context) error {
	_, start, end, err := openRange(c, byScore, ascending)
	if err == nil {
		c.Reply.Int(int64(end - start))
	}
	return err
}

func removeScores(by measure) func(*command.Context) error {
	return func(c *command.Context) error {
		set, start, end, err := openRange(c, by, ascending)
		if err == nil {
			err = checkRemoval(c, end-start, set.Len())
		}
		if err != nil {
			return err
		}
		set.RemoveRange(start, end)
		c.Reply.Int(int64(end - start))
		return nil
	}
}

// A rangeQuery holds the options of ZRANGE and its siblings.
type rangeQuery struct {
	by    measure
	order direction
	// flexible lets the call choose the measure and the order.
	flexible    bool
	shape       scoreShape
	skip, count int64
}

func (q *rangeQuery) parse(args [][]byte) (err error) {
	const all = -1
	for q.count = all; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case command.IsWord(args[0], "withscores"):
			q.shape = pairedScores
		case command.IsWord(args[0], "limit") && len(args) > 2:
			if q.skip, err = command.ParseInt(args[1]); err == nil {
				q.count, err = command.ParseInt(args[2])
			}
			args = args[2:]
		case command.IsWord(args[0], "rev") && q.flexible && q.order == ascending:
			q.order = descending
		case command.IsWord(args[0], "byscore") && q.flexible && q.by == byRank:
			q.by = byScore
		case command.IsWord(args[0], "bylex") && q.flexible && q.by == byRank:
			q.by = byBytes
		default:
			err = command.ErrSyntax
		}
	}
	switch {
	case err != nil:
	case q.by == byRank && q.count != all:
		err = errors.New("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byRank:
		q.skip = 0
	case q.by == byBytes && q.shape != noScores:
		err = errors.New("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return err
}

func listScores(defaults rangeQuery) func(*command.Context) error {
	return func(c *command.Context) error {
		query := defaults
		if err := query.parse(c.Args[4:]); err != nil {
			return err
		}
		set, start, end, err := openRange(c, query.by, query.order)
		if err != nil {
			return err
		}
		start, end = query.order.page(start, end, query.skip, query.count)
		replyRanks(c, set, start, end, query.order, query.shape)
		return nil
	}
}

// A scoreShape says how a reply gives its members' scores.
type scoreShape uint8

const (
	noScores scoreShape = iota
	// flatScores puts each score after its member.
	flatScores
	// pairedScores makes an array of each member and its score, in RESP3 only.
	pairedScores
)

func replyRanks(c *command.Context, set collection.SortedSet, start, end int, order direction, shape scoreShape) {
	if shape == pairedScores && !c.Reply.RESP3 {
		shape = flatScores
	}
	if shape == flatScores {
		c.Reply.Array(2 * (end - start))
	} else {
		c.Reply.Array(end - start)
	}
	visit := func(member []byte, score float64) {
		if shape == pairedScores {
			c.Reply.Array(2)
		}
		c.Reply.Bulk(member)
		if shape != noScores {
			c.Reply.Double(score)
		}
	}
	if order == descending {
		set.RangeBackward(start, end, visit)
	} else {
		set.Range(start, end, visit)
	}
}
