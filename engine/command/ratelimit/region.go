package ratelimit

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/engine/tally"
)

var regionCommands = []*command.Spec{
	{
		Name: "sluice.merge", Syntax: "subject policy report [facts]", Arity: -4, Keys: command.OneKey, Flags: command.Writes | command.NoScript | command.OnSubject | command.NamesSubjects, Run: handler(merge),
		Summary: "Takes in another region's totals and assignment for a subject. Regions send it to each other.",
	},
	{
		Name: "sluice.report", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads | command.NoScript, Run: handler(readReport),
		Summary: "Returns what other regions are told of the subject that is stored under a key. A node's links use it.",
	},
	{
		Name: "sluice.barrier", Arity: 1, Flags: command.Reads | command.Everywhere | command.NoScript, OpenTo: command.Tenants, Run: handler(barrier), Spread: command.OnAllGroups(command.SumReplies),
		Summary: "Replies 0 once all changes that came before it are committed. A node's links use it.",
	},
}

// readReport replies with the tally and then the facts, both of which may be empty.
func readReport(c *Context) error {
	var totals, facts []byte
	switch key := c.Open(c.Args[1]); key.Kind() {
	case keyspace.Subject:
		totals, facts = subject.ReadReport(key.Value())
	case keyspace.String: // as the first release kept a tally
		totals = key.Value()
	default:
	}
	c.Reply.Array(2)
	c.Reply.Bulk(totals)
	c.Reply.Bulk(facts)
	return nil
}

// barrier needs to do nothing. It holds all shards, and like any read, its reply waits for what it could have seen.
func barrier(c *Context) error {
	c.Reply.Int(0)
	return nil
}

// The sender tries again after any error.
var errEarlyReport = errors.New("TRYAGAIN the report is of a window that has not begun in this region")

func merge(c *Context) error {
	report := &c.report
	if err := report.Load(c.Args[3], c.Now); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	r, err := c.openCalledSubject()
	switch {
	case err != nil:
	case len(c.Args) > 5:
		err = command.ErrSyntax
	case !r.Policy.Global:
		err = fmt.Errorf("ERR the policy '%s' is not global in this region", r.Policy.Name)
	case !r.Exists() && r.DB().Full():
		err = command.ErrOutOfMemory
	case slices.ContainsFunc(report.Entries, func(e tally.Entry) bool { return e.Start > c.Now }):
		err = errEarlyReport
	case len(c.Args) == 5:
		err = subjectError(r.MergeFacts(c.Args[4]))
	}
	if err != nil {
		return err
	}
	unshared, allShared := r.Merge(report)
	r.Save()
	if allShared {
		c.Reply.OK()
	} else {
		c.Reply.Status(tally.Unshared + strconv.FormatUint(unshared, 10))
	}
	return nil
}
