package command_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/server/pubsub"
	"github.com/sluicedb/sluice/test/commandtest"
)

var (
	admin  = &access.User{Name: "ops", Role: access.Admin}
	tenant = &access.User{Name: "a", Scope: access.NewScope([]string{"own:*"}, []string{"own"})}
)

// A sharedHost has a connection and a channel of another tenant.
type sharedHost struct {
	*commandtest.RegionHost
	broker *pubsub.Broker
}

func (h sharedHost) Broker() command.Broker { return h.broker }

func (sharedHost) Receive(command.Delivery) {}

func (sharedHost) Clients() []command.Client {
	return []command.Client{{ID: 7, Profile: command.Profile{User: admin, Name: "foreign"}}}
}

// newSharedNode returns a node on which everything that belongs to another tenant has "foreign" in its name.
func newSharedNode(t *testing.T) commandtest.PolicyNode {
	n := commandtest.NewPolicyNode(t, 4)
	host := sharedHost{n.Host, pubsub.NewBroker(nil)}
	host.broker.Subscribe(host, command.Topic{Name: "foreign:news"})
	n.Batch = n.Shards.NewBatch(host, nil)
	n.Load(`{own: {limits: [5/d], plans: {pro: unlimited}, overrides: {"foreign:*": [9/d], "own:vip": [8/d], "o*": [5/d]}}, foreign: {limits: [5/d]}}`)
	for _, call := range []string{
		"SET foreign:value foreign", "RL.TAKE foreign:limiter 5/d", "RL.CHECK foreign:1 own", "RL.CHECK own:1 foreign", "RL.POLICY ASSIGN foreign:2 own PLAN pro",
	} {
		require.NotContains(t, n.Do("%s", call), "ERR")
	}
	return n
}

// as runs a call on a new session of a user.
func as(n commandtest.PolicyNode, user *access.User, words ...string) string {
	n.Shards.End(&n.Caller)
	n.Caller.Start(user)
	n.Caller.Ended = false
	return send(n, words...)
}

func send(n commandtest.PolicyNode, words ...string) string {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return n.Call(args...)
}

func foreignState(n commandtest.PolicyNode) string {
	return as(n, admin, "GET", "foreign:value") + n.Do("RL.PEEK foreign:limiter 5/d") + n.UsedBy("foreign:1 own") + n.UsedBy("own:1 foreign") + n.Do("RL.POLICY USAGE foreign:2 own")
}

// ownValue fills in a word of a sample call so that it is in the tenant's scope.
func ownValue(name, word string, place int) string {
	switch word {
	case "<key>", "<newkey>", "<subject>", "<secret>", "<channel>":
		return fmt.Sprint("own:", place)
	case "<pattern>":
		if name == "psubscribe" {
			return "own:*"
		}
		return "*"
	case "<policy>":
		return "own"
	case "<rule>":
		return "5/d"
	case "<script>":
		return "return redis.call('keys', '*')"
	case "<cursor>":
		return "0"
	case "<numkeys>", "<count>":
		return "2"
	}
	if word[0] == '<' {
		return "1"
	}
	return word
}

func ownCall(name string, sample []string) []string {
	call := make([]string, len(sample))
	for i, word := range sample {
		call[i] = ownValue(name, word, i)
	}
	return call
}

func isRefused(reply string) bool { return strings.HasPrefix(reply, "-NOPERM") }

// A command that fails here needs a decision: give it Keys or Channels, make it one
// for admins, or open it to tenants once its handler keeps to their scope.
func TestEveryCommandServesATenantAndShowsNothingOfOthers(t *testing.T) {
	scopedAdmin := tenant.As(access.Admin)
	for name, sample := range command.SampleCalls(catalog.Table) {
		n, call := newSharedNode(t), ownCall(name, sample)
		before := foreignState(n)
		for _, user := range []*access.User{tenant, scopedAdmin} {
			reply := as(n, user, call...)
			assert.Equal(t, command.IsForAdmins(catalog.Table, name), isRefused(reply), "%q gave %s", call, reply)
			assert.NotContains(t, reply, "foreign", call)
		}
		assert.Equal(t, before, foreignState(n), call)
	}
}

func TestEveryKeyPolicyAndChannelOfEveryCommandIsChecked(t *testing.T) {
	n, checked := newSharedNode(t), 0
	for name, sample := range command.SampleCalls(catalog.Table) {
		for place, word := range sample {
			// Unsubscribing ends only what the connection itself has.
			if own := ownValue(name, word, place); !strings.HasPrefix(own, "own") || name == "unsubscribe" || name == "cluster|keyslot" {
				continue
			}
			call := ownCall(name, sample)
			call[place] = strings.Replace(call[place], "own", "foreign", 1)
			checked++
			assert.True(t, isRefused(as(n, tenant, call...)), "%q", call)
			assert.Regexp(t, "no permissions|not allowed from script", as(n, tenant, append([]string{"EVAL", "return redis.call(unpack(ARGV))", "0"}, call...)...), call)
			as(n, tenant, "MULTI")
			assert.True(t, isRefused(send(n, call...)), "%q in MULTI", call)
		}
	}
	assert.Greater(t, checked, 100)
}

func TestWhatDecidersAndMonitorsMayRun(t *testing.T) {
	n := newSharedNode(t)
	var deciding, monitoring []string
	for name, sample := range command.SampleCalls(catalog.Table) {
		call := ownCall(name, sample)
		decides, monitors := !isRefused(as(n, &access.User{Role: access.Decide}, call...)), !isRefused(as(n, &access.User{Role: access.Monitor}, call...))
		switch {
		case decides && monitors:
			// These set up a connection or describe the node.
			assert.False(t, slices.ContainsFunc(call, func(word string) bool { return strings.HasPrefix(word, "own:") }) && name != "cluster|keyslot" && !strings.Contains(name, "subscribe"), name)
		case decides:
			deciding = append(deciding, name)
		case monitors:
			monitoring = append(monitoring, name)
		}
	}
	assert.ElementsMatch(t, strings.Fields(`rl.take rl.takeall rl.peek rl.lease rl.return rl.adjust rl.acquire rl.release cl.throttle sluice.trial
		rl.check rl.checksecret rl.policy|peek rl.policy|adjust rl.policy|usage rl.reserve rl.settle`), deciding)
	assert.ElementsMatch(t, strings.Fields("client|list dbsize rl.top"), monitoring)
}

func TestAViewerChangesNothing(t *testing.T) {
	n := newSharedNode(t)
	for name, sample := range command.SampleCalls(catalog.Table) {
		as(n, &access.User{Role: access.Viewer}, ownCall(name, sample)...)
		assert.Equal(t, "5", as(n, admin, "DBSIZE"), name)
	}
}

func expect(n commandtest.PolicyNode, user *access.User, lines string) {
	n.T.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		call, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		got := as(n, user, strings.Fields(call)...)
		assert.Equal(n.T, want, got[:min(len(got), len(want))], "%s gave %s", call, got)
	}
}

func TestATenantSeesItsOwn(t *testing.T) {
	n := newSharedNode(t)
	expect(n, tenant, `
		RL.CHECK own:1 OWN -> [1
		RL.CHECK own:1 FOREIGN -> -NOPERM
		KEYS * -> ["policy:own:{own:1}"]
		SCAN 0 COUNT 100 -> ["0" ["policy:own:{own:1}"]]
		DBSIZE -> 1
		INFO keyspace -> ""
		RL.TOP -> [["policy:own:{own:1}" 1]]
		RL.POLICY LIST -> ["own" ["5/d"]]
		RL.POLICY ASSIGN own:2 own PLAN pro -> [
		RL.POLICY ASSIGNMENTS own 0 -> ["0" [["key" "own:2"
		EVAL return(redis.acl_check_cmd('get','own:1')) 0 -> 1
		EVAL return(redis.acl_check_cmd('get','foreign:value')) 0 -> nil
		RL.TAKEALL own:3 5/d 1 ID foreign -> [1
		RL.ADJUST sluice:probe 1000000/ms 1 -> [1
		SET sluice:probe v -> -NOPERM`)
	described := as(n, tenant, "RL.POLICY", "DESCRIBE", "own")
	assert.Contains(t, described, `"own:vip"`)
	assert.Contains(t, described, `"o*"`)
	assert.NotEqual(t, as(n, admin, "RL.POLICY", "DIGEST"), as(n, tenant, "RL.POLICY", "DIGEST"))
}

func TestASubjectsOwnKeyIsNoWayRound(t *testing.T) {
	n := newSharedNode(t)
	expect(n, &access.User{Scope: access.NewScope([]string{"*"}, []string{"own"})}, `
		DEL policy:foreign:{own:1} -> -NOPERM
		RENAME foreign:value policy:foreign:={x} -> -NOPERM
		DEL policy:foreign:{cut-short -> -NOPERM
		DEL sluice:shared:5/d:{1} -> -NOPERM
		DEL policy:own:{foreign:1} -> 1`)
	expect(n, &access.User{Scope: access.NewScope([]string{"p*"}, []string{"*"})}, "DEL policy:foreign:{own:1} -> -NOPERM")
}

func TestADeciderCannotResetOrBlockByOtherMeans(t *testing.T) {
	expect(newSharedNode(t), &access.User{Role: access.Decide}, `
		RL.ADJUST k 5/d 2 -> [1 5 3
		RL.ADJUST k 5/d -2 -> -NOPERM
		CL.THROTTLE k 4 5 86400 -2 -> -NOPERM
		RL.POLICY ADJUST foreign:1 own -1 -> -NOPERM
		RL.TAKE policy:own:{victim} 1/d -> -NOPERM
		RL.PEEK k 5/d -> [1 5 3`)
}

func TestATicketNeedsAllItsSubjectsInScope(t *testing.T) {
	n := newSharedNode(t)
	for subjects, reply := range map[string]string{"1 own:1 own": "1", "2 own:1 own foreign:1 own": "-NOPERM", "1 own:1 foreign": "-NOPERM"} {
		ticket := commandtest.TicketInReply.FindStringSubmatch(as(n, admin, strings.Fields("RL.RESERVE "+subjects)...))[1]
		expect(n, tenant, "RL.SETTLE "+ticket+" -> "+reply)
		assert.Equal(t, isRefused(reply), as(n, admin, "RL.SETTLE", ticket) == "1", "a refused ticket stays open")
	}
	expect(n, tenant, "RL.SETTLE nonsense -> -ERR")
}

func TestAnyUserMayFollowFailoversAndHearNothingElse(t *testing.T) {
	n := newSharedNode(t)
	n.Caller.Subscriber = new(sharedHost)
	for _, user := range []*access.User{tenant, {Role: access.Decide}, {Role: access.Monitor}} {
		n.Caller.UnsubscribeAll(pubsub.NewBroker(nil))
		assert.True(t, isRefused(as(n, user, "SUBSCRIBE", "+switch-master", "foreign:news")))
		assert.True(t, isRefused(as(n, user, "PUBLISH", "+sentinel", "hello")))
		assert.False(t, isRefused(as(n, user, "ROLE")))
		assert.False(t, isRefused(as(n, user, "SUBSCRIBE", "+switch-master")))
		delivery := command.Delivery{Message: &command.Message{Channel: "+switch-master", Payload: "moved"}, Topic: command.Topic{Name: "+switch-master"}}
		assert.Contains(t, string(n.Caller.AppendMessages(nil, []command.Delivery{delivery})), "moved")
	}
}
