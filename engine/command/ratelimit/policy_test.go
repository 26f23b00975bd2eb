package ratelimit_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/commandtest"
)

// TestPolicyCases runs tables like those of TestCases, with these further steps:
//
//	MS policies {YAML} -> loaded
//	MS three regions -> cut off
//	MS three regions -> joined
//	MS used SUBJECT POLICY -> as usedBy shows it
//	MS RL.RESERVE ... -> $NAME      is allowed, and later steps have $NAME for its ticket
func TestPolicyCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/policies/*.txt")
	require.NoError(t, err)
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			t.Run(c.name, func(t *testing.T) {
				follow(commandtest.NewPolicyNode(t, 1), t, c)
				follow(commandtest.NewPolicyNode(t, 8), t, c)
			})
		}
	}
}

func follow(n commandtest.PolicyNode, t *testing.T, c textCase) { followWith(n, t, c, func() {}) }

// followWith calls before ahead of each step, which may move the clock.
func followWith(n commandtest.PolicyNode, t *testing.T, c textCase, before func()) {
	tickets := make(map[string]string)
	for _, step := range c.steps {
		n.Now = c.start + step.elapsed
		before()
		step.command = os.Expand(step.command, func(name string) string { return tickets[name] })
		switch word, rest, _ := strings.Cut(step.command, " "); {
		case word == "policies":
			n.Load(rest)
		case word == "three":
			n.Host.ShareCount = map[string]int64{"joined": 1, "cut off": 3}[step.reply]
		case word == "used":
			assert.Equal(t, step.reply, n.UsedBy(rest), step.place)
		case step.reply[0] == '$':
			reply, name := n.Do("%s", step.command), step.reply[1:]
			match := commandtest.TicketInReply.FindStringSubmatch(reply)
			require.NotNil(t, match, "%s: %s", step.place, reply)
			assert.Equal(t, cmp.Or(tickets[name], match[1]), match[1], "%s: a retry has another ticket", step.place)
			tickets[name] = match[1]
		default:
			textCase{start: n.Now - step.elapsed, steps: []textStep{step}}.run(t, n.Node)
		}
	}
}
