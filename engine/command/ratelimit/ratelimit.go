// Package ratelimit has Sluice's own commands: those that apply a rule to a key
// (RL.TAKE and its relatives, and CL.THROTTLE), and those that apply a policy to a
// subject (RL.CHECK, RL.RESERVE, RL.POLICY and the reports between regions).
//
// The arithmetic is in engine/limiter and engine/subject. The handlers here read
// the arguments, find the state, check that there is memory for it, and reply. The
// package also reads the typed replies that the HTTP and Envoy front ends get.
package ratelimit

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/tally"
)

// Families are the commands of this package.
var Families = []command.Family{{
	Name:  "limiter",
	Specs: slices.Concat(limitCommands, policyCommands, reserveCommands, inspectCommands, regionCommands, addressCommands, throttleCommands, concurrencyCommands),
}, {
	Name: "server", Specs: envoyCommands,
}}

// A Context is a command.Context with the buffers that this package's handlers
// reuse from call to call, so that they need not allocate.
type Context struct {
	*command.Context

	// limiter is the state of the open key, once it has been loaded.
	limiter limiter.Limiter
	// rules remembers the rules that were parsed lately.
	rules limiter.Rules
	// claim is for a call with one key, and claims for RL.TAKEALL.
	claim  claim
	claims []claim
	// ruleText words a rule for the decision log, for a command that has no rule among its arguments.
	ruleText []byte
	policies policyScratch
	// report is the one that SLUICE.MERGE is reading.
	report tally.Tally
}

// Prepare lets a command.Context run this package's commands. It must not be copied afterwards.
func Prepare(c *command.Context) { c.Limiters = &Context{Context: c} }

// contextOf returns the Context that Prepare has made for c.
func contextOf(c *command.Context) *Context { return c.Limiters.(*Context) }

// handler adapts one of this package's handlers to the command table. RL.TAKE and
// RL.CHECK call contextOf themselves, which saves them an indirect call.
func handler(run func(*Context) error) func(*command.Context) error {
	return func(c *command.Context) error { return run(contextOf(c)) }
}
