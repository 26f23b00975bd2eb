package test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const keysPolicies = `policies:
  edited: {limits: [5/d]}
  llm: {limits: {day: 10/d, tokens: {rule: 1000/d, unit: tokens}}, plans: {pro: {day: 100/d}}}
  trial: {limits: [1/d], shadow: true}
`

const consoleUsers = `users:
  default: {role: admin, password: s3cr3t}
  watcher: {role: monitor, password: s3cr3t}
  team: {role: app, password: s3cr3t, keys: ["team:*"], policies: [llm]}
  gateway: {role: decide, password: s3cr3t}
`

func manyPolicies() string {
	var text strings.Builder
	for i := range 201 {
		fmt.Fprintf(&text, "  z%03d: {limits: [%d/d]}\n", i, i)
	}
	return keysPolicies + text.String()
}

func TestConsoleActsOnKeys(t *testing.T) {
	t.Parallel()
	chromium, policies := newBrowser(t), fileWith(t, manyPolicies())
	node := harness.Sluice(t, "--ephemeral", "--http", "127.0.0.1:0", "--policies", policies, "--users-file", fileWith(t, consoleUsers))
	urlOf := func(login string) string { return strings.Replace(consoleURL(t, node), "//", "//"+login+"@", 1) }
	client := node.Dial(t)
	client.Do("AUTH", secret)
	run := func(name string, test func(*testing.T, browser)) {
		t.Run(name, func(t *testing.T) {
			client.Do("FLUSHALL")
			page := chromium.open(t, urlOf("default:"+secret), wideWindow)
			page.await("#key-policy", "z200")
			test(t, page)
		})
	}
	blockLeft := func(key string) int64 { return client.Do("RL.PEEK", key, "1/d").Items[3].Int }

	run("a typed key is a plain key", func(t *testing.T, page browser) {
		client.Do("RL.TAKE", "plain", "2/d", "COST", "2")
		page.enter("#key", "plain")
		page.await("#key-state", "plain Algorithm bucket Used at last charge 2")
		page.enter("#look-up [name=rule]", "2/d")
		page.await("#key-state", "Next call denied for 12 h Remaining 0 of 2")
		page.press("#reset", "Reset.")
		assert.Zero(t, client.Do("EXISTS", "plain").Int)
		page.await("#key-state", "Remaining 2 of 2")

		// The message goes as soon as it no longer describes the key, and so does an error.
		client.Do("RL.TAKE", "plain", "2/d", "COST", "2")
		page.await("#key-state", "Remaining 0 of 2")
		assert.False(t, page.isVisible("#key-outcome"))
		page.enter("#key", `a\b`)
		page.await("#key-error", "write a backslash as")
		assert.False(t, page.isVisible("#reset"))
		page.lookUp("missing", "", "Nothing is stored")
		assert.False(t, page.isVisible("#key-error"))
		page.press("#reset", "there was nothing to reset")
	})

	run("a block has any length, is listed, and is not reset unasked", func(t *testing.T, page browser) {
		page.lookUp("eve", "", "Nothing is stored")
		page.choose("#block-form [name=unit]", "60000")
		page.enter("#block-form [name=length]", "42.5")
		page.await("#key-outcome", "Blocked.")
		assert.InDelta(t, 42.5*60_000, blockLeft("eve"), 60_000)
		page.await("#key-state", "min Restored in 4")
		page.await("#blocked", "1 now eve for 4")

		page.click("#reset")
		page.await("#question", "eve This key is blocked")
		page.click("#cancel")
		page.awaitGone("#question")
		assert.Positive(t, blockLeft("eve"))
		page.click("#reset")
		page.await("#question", "Reset it?")
		page.press("#confirm", "Reset.")
		assert.Zero(t, blockLeft("eve"))
		page.hover("h1")
		page.await("#blocked", "No one is blocked.")
	})

	run("a value is not deleted unasked", func(t *testing.T, page browser) {
		client.Do("SET", "counter", "7")
		page.lookUp("counter", "", "Type string Expires never")
		page.click("#reset")
		page.await("#question", "cannot be brought back")
		assert.EqualValues(t, 1, client.Do("EXISTS", "counter").Int)
		page.press("#confirm", "Deleted.")
		assert.Zero(t, client.Do("EXISTS", "counter").Int)
	})

	run("a subject whose limit was edited is as a peek says", func(t *testing.T, page browser) {
		converse(t, client, "RL.CHECK ada edited COST 3 -> [1\nRL.POLICY BLOCK ada edited -1 -> +OK")
		require.NoError(t, os.WriteFile(policies, []byte(strings.Replace(manyPolicies(), "[5/d]", "[4/2d]", 1)), 0o600))
		page.lookUp("ada", "edited", "blocked until lifted Next call denied, with no end")
		page.await("#key-state", "4/2d 3 of 4 – 0 never")
		page.press("#lift", "lifted")
		page.await("#key-state", "4/2d 3 of 4 – 1 in")
	})

	run("a key of another database is reached", func(t *testing.T, page browser) {
		converse(t, client, "SELECT 1 -> +OK\nRL.TAKE far 1/d -> [1\nRL.TAKE far 1/d -> [0\nSELECT 0 -> +OK")
		page.await("#most-denied", "far database 1")
		page.click("#most-denied button[title=far]")
		page.await("#key-state", "far database 1 Algorithm bucket")
		page.press("#reset", "Reset.")
		converse(t, client, "SELECT 1 -> +OK\nEXISTS far -> 0\nSELECT 0 -> +OK")
	})

	run("shadow blocks, holders and the last policy", func(_ *testing.T, page browser) {
		page.lookUp("ada", "trial", "shadow policy")
		page.press("#block", "calls are still allowed")
		client.Do("RL.ACQUIRE", "jobs", "3", "7200000", "worker-1")
		page.lookUp("jobs", "", "Slots held 1 Holder Slot ends worker-1 in 2 h")
		page.lookUp("ada", "z200", "0 of 200")
	})

	run("assign and grant", func(t *testing.T, page browser) {
		client.Do("RL.POLICY", "ASSIGN", "acme", "llm", "LIMIT", "tokens", "9/d,burst=20", "ANCHOR", "2027-01-15")
		client.Do("RL.CHECK", "acme", "llm", "COST", "10")
		page.lookUp("acme", "llm", "Plan default")
		page.choose("#grant-form [name=name]", "day")
		page.enter("#grant-form [name=amount]", "25")
		page.await("#key-state", "day 10/d 10 of 10 25 25")
		page.choose("#assign-form [name=plan]", "pro")
		page.press("#assign", "Assigned.")
		page.await("#key-state", "day 100/d 10 of 100 25 115")
		converse(t, client, `RL.POLICY ASSIGNMENT acme llm -> ["key" "acme" "plan" "pro" "plan_missing" 0 "limits" ["tokens" "9/d,burst=20"] "anchor" "2027-01-15T00:00:00Z"`)
		page.enter("#assign-form [name=limits]", "speed=1/s")
		page.await("#key-outcome", "has no limit named 'speed'")
		page.press("#unassign", "removed")
		page.await("#key-state", "Plan default")
	})

	run("a list holds still and says so", func(t *testing.T, page browser) {
		take := func(key string, times int) {
			client.Do("EVAL", "for i = 1, ARGV[1] do redis.call('RL.TAKE', KEYS[1], '0/s') end", "1", key, strconv.Itoa(times))
		}
		first := func() string { return evaluate[string](page, `document.querySelector("#busiest button").title`) }
		take("first", 100)
		page.await("#busiest li:first-child", "first")
		page.hover("#busiest button")
		page.await("#busiest", "Paused")
		take("second", 200)
		page.await("#most-denied li:first-child", "second")
		assert.Equal(t, "first", first())
		page.hover("h1")
		page.await("#busiest", "approximate second")

		evaluate[bool](page, `(document.querySelector("#busiest button").focus(), true)`)
		take("third", 300)
		page.await("#most-denied li:first-child", "third")
		page.await("#busiest", "Paused")
		assert.Equal(t, "second", evaluate[string](page, `document.activeElement.title`))
	})

	t.Run("roles and scopes", func(t *testing.T) {
		converse(t, client, `FLUSHALL -> +OK
			RL.BLOCK foreign -1 -> +OK
			RL.POLICY BLOCK team:1 llm -1 -> +OK
			RL.POLICY BLOCK team:2 trial -1 -> +OK`)
		page := chromium.open(t, urlOf("watcher:"+secret), narrowWindow)
		page.await("#identity", "user watcher · read only")
		page.await("#blocked", "3 now")
		page.lookUp("team:1", "llm", "blocked until lifted")
		assert.False(t, page.isVisible("#key-actions"))
		page.requireNoSidewaysScroll()

		s := siteOf(t, node)
		s.converse(`
			/console/key/reset {"key":"foreign"} -> 403 NOPERM
			/console/key/block {"key":"a","ms":1} -> 403 NOPERM
			/console/key/assign {"key":"a","policy":"llm","plan":"pro"} -> 403 NOPERM
			/console/key/grant {"key":"a","policy":"llm","name":"day","amount":1} -> 403 NOPERM`, loginOf("watcher"), "Content-Type: application/json")
		s.converse(`
			/console/blocked {} -> 200 "entries":[{"key":"team:1","policy":"llm","blocked_ms":-1}]}
			/console/policies -> 200 ["llm"]
			/console/key/grant {"key":"team:1","policy":"llm","name":"day","amount":1} -> 200 Granted
			/console/key/grant {"key":"a","policy":"llm","name":"day","amount":1} -> 403 NOPERM
			/console/key {"key":"foreign"} -> 403 NOPERM`, loginOf("team"), "Content-Type: application/json")
	})

	t.Run("a refused login gets a page", func(t *testing.T) {
		page := chromium.open(t, urlOf("gateway:"+secret), wideWindow)
		page.await("body", "The console is closed to you The node says: the role decide")
		// Headless Chromium shows no page where a person would be asked for a password.
		siteOf(t, node).converse("/ -> 401 <h1>Log in to Sluice</h1>", "Accept: text/html")
	})
}

func loginOf(user string) string { return "Authorization: " + basic(user, secret) }
