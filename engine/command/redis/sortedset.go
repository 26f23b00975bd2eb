package redis

import (
	"errors"
	"math"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

var sortedSetCommands = []*command.Spec{
	{
		Name: "zadd", Syntax: "key [NX|XX] [GT|LT] [CH] [INCR] (score member)...", Arity: -4, Keys: command.OneKey, Flags: command.Writes,
		Run: addScores(scoreOptions{}), Summary: "Adds members to a sorted set, or changes their scores.",
	},
	{Name: "zincrby", Syntax: "key increment member", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: addScores(scoreOptions{increment: true}), Summary: "Adds to a member's score."},
	{Name: "zrem", Syntax: "key member...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openSortedSet, removeMembers), Summary: "Removes members from a sorted set."},
	{Name: "zpopmin", Syntax: "key [count]", Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: popScores(ascending), Summary: "Removes and returns the members that score lowest."},
	{Name: "zpopmax", Syntax: "key [count]", Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: popScores(descending), Summary: "Removes and returns the members that score highest."},
	{Name: "zcard", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openSortedSet, replyLength), Summary: "Counts the members of a sorted set."},
	{Name: "zscore", Syntax: "key member", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openSortedSet, memberScore), Summary: "Returns a member's score."},
	{Name: "zmscore", Syntax: "key member...", Arity: -3, Keys: command.OneKey, Flags: command.Reads, Run: on(openSortedSet, memberScores), Summary: "Returns several members' scores."},
	{Name: "zrank", Syntax: "key member [WITHSCORE]", Arity: -3, Keys: command.OneKey, Flags: command.Reads, Run: memberRank(ascending), Summary: "Returns a member's rank, from the lowest score."},
	{Name: "zrevrank", Syntax: "key member [WITHSCORE]", Arity: -3, Keys: command.OneKey, Flags: command.Reads, Run: memberRank(descending), Summary: "Returns a member's rank, from the highest score."},
}

func openSortedSet(c *command.Context) (collection.SortedSet, error) {
	return openCollection(c, keyspace.SortedSet, func(key *keyspace.Key) collection.SortedSet {
		return collection.OpenSortedSet(key, keyspace.SortedSet)
	})
}

// scoreOptions are the options of ZADD.
type scoreOptions struct {
	condition
	countChanged, increment bool
}

// parse returns the pairs of a score and a member that follow the options.
func (o *scoreOptions) parse(args [][]byte) (pairs [][]byte, err error) {
	for ; len(args) > 0; args = args[1:] {
		changed, increment := command.IsWord(args[0], "ch"), command.IsWord(args[0], "incr")
		if !changed && !increment && !o.accept(args[0]) {
			break
		}
		o.countChanged, o.increment = o.countChanged || changed, o.increment || increment
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return nil, command.ErrSyntax
	case o.ifAbsent && o.ifPresent:
		return nil, errors.New("ERR XX and NX options at the same time are not compatible")
	case o.ifAbsent && (o.ifGreater || o.ifLess) || o.ifGreater && o.ifLess:
		return nil, errors.New("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.increment && len(args) > 2:
		return nil, errors.New("ERR INCR option supports a single increment-element pair")
	}
	for i := 0; i < len(args) && err == nil; i += 2 {
		_, err = parseScore(args[i])
	}
	return args, err
}

func (o *scoreOptions) addsMember(set collection.SortedSet, pairs [][]byte) bool {
	for ; len(pairs) > 0 && !o.ifPresent; pairs = pairs[2:] {
		if _, found := set.Score(pairs[1]); !found {
			return true
		}
	}
	return false
}

// A scoreChange is what ZADD did with one member.
type scoreChange uint8

const (
	scoreRefused scoreChange = iota
	scoreKept
	scoreChanged
	scoreAdded
)

// apply fails only on an increment, which is its call's only change.
func (o *scoreOptions) apply(set collection.SortedSet, member []byte, given float64) (score float64, change scoreChange, err error) {
	old, found := set.Score(member)
	score = given
	if found && o.increment {
		score += old
	}
	switch {
	case found && o.ifAbsent, !found && o.ifPresent:
		return 0, scoreRefused, nil
	case !found:
		change = scoreAdded
	case math.IsNaN(score):
		return 0, scoreRefused, errors.New("ERR resulting score is not a number (NaN)")
	case o.ifGreater && score <= old, o.ifLess && score >= old:
		return 0, scoreRefused, nil
	case score == old:
		return score, scoreKept, nil
	default:
		change = scoreChanged
	}
	set.Set(member, score)
	return score, change, nil
}

func addScores(defaults scoreOptions) func(*command.Context) error {
	return func(c *command.Context) error {
		options := defaults
		pairs, err := options.parse(c.Args[2:])
		if err != nil {
			return err
		}
		set, err := openSortedSet(c)
		if err != nil {
			return err
		}
		if err := c.CheckRoom(&c.Key); err != nil && options.addsMember(set, pairs) {
			return err
		}
		var count int64
		for ; len(pairs) > 0; pairs = pairs[2:] {
			given, _ := scanFloat(pairs[0])
			switch score, change, err := options.apply(set, pairs[1], given); {
			case err != nil:
				return err
			case options.increment:
				replyScore(c, score, change != scoreRefused)
				return nil
			case change == scoreAdded, change == scoreChanged && options.countChanged:
				count++
			}
		}
		c.Reply.Int(count)
		return nil
	}
}

func replyScore(c *command.Context, score float64, found bool) {
	if found {
		c.Reply.Double(score)
	} else {
		c.Reply.Null()
	}
}

func memberScore(c *command.Context, set collection.SortedSet) error {
	score, found := set.Score(c.Args[2])
	replyScore(c, score, found)
	return nil
}

func memberScores(c *command.Context, set collection.SortedSet) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		score, found := set.Score(member)
		replyScore(c, score, found)
	}
	return nil
}

func memberRank(order direction) func(*command.Context) error {
	return func(c *command.Context) error {
		withScore := len(c.Args) > 3
		if len(c.Args) > 4 {
			return command.WrongArity(c.CommandName())
		}
		if withScore && !command.IsWord(c.Args[3], "withscore") {
			return command.ErrSyntax
		}
		set, err := openSortedSet(c)
		if err != nil {
			return err
		}
		score, found := set.Score(c.Args[2])
		switch {
		case found && withScore:
			c.Reply.Array(2)
			c.Reply.Int(order.rank(set, c.Args[2], score))
			c.Reply.Double(score)
		case found:
			c.Reply.Int(order.rank(set, c.Args[2], score))
		case withScore:
			c.Reply.NullArray()
		default:
			c.Reply.Null()
		}
		return nil
	}
}

func (d direction) rank(set collection.SortedSet, member []byte, score float64) int64 {
	rank := set.Rank(member, score)
	if d == descending {
		rank = set.Len() - 1 - rank
	}
	return int64(rank)
}

func popScores(order direction) func(*command.Context) error {
	return func(c *command.Context) error {
		if len(c.Args) > 3 {
			return command.ErrSyntax
		}
		count, many, err := parsePopCount(c)
		if err != nil {
			return err
		}
		set, err := openSortedSet(c)
		if err != nil {
			return err
		}
		start, end := order.page(0, set.Len(), 0, count)
		if err := checkRemoval(c, end-start, set.Len()); err != nil {
			return err
		}
		shape := flatScores
		if many {
			shape = pairedScores
		}
		replyRanks(c, set, start, end, order, shape)
		set.RemoveRange(start, end)
		return nil
	}
}
