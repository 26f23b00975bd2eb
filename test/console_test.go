package test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	consolePolicies = "policies:\n  free:\n    limits: [2/h, 1000/day]\n    overrides: {\"staff:*\": unlimited}\n"
	wideWindow      = 1280
	narrowWindow    = 360
)

func consoleURL(t *testing.T, node *harness.Process) string {
	match := node.AwaitLog(`msg="listening for HTTP" http=(\S+)\s`)
	require.NotNil(t, match)
	return "http://" + match[1] + "/"
}

func consolePolicyFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "policies.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestConsoleInChromium(t *testing.T) {
	chromium := newBrowser(t)
	policies := consolePolicyFile(t, consolePolicies)
	node := harness.SluiceWith(t, harness.Options{
		Args: []string{"--ephemeral", "--http", "127.0.0.1:0", "--policies", policies},
		Env:  []string{"SLUICE_PASSWORD=console-password"},
	})
	url := strings.Replace(consoleURL(t, node), "//", "//default:console-password@", 1)
	client := node.Dial(t)
	client.Do("AUTH", "console-password")

	t.Run("overview", func(t *testing.T) {
		const key, shown = "<img src=x>\xff\n\\", `<img src=x>\xff\x0a\\`
		for range 3 {
			client.Pipeline([]string{"RL.TAKE", key, "2/h"}, []string{"RL.TAKE", key, "2/h"}, []string{"RL.CHECK", "ada", "free"})
		}
		page := chromium.open(t, url, wideWindow)
		page.await("#figures", "Allowed since start 4 Denied since start 5")
		page.await("#busiest", shown+" 6 ada free 3")
		page.await("#most-denied", shown+" 4 ada free 1")
		page.await("#policies", "free 2/h 1000/day staff:* → unlimited allow 2 1")

		page.click("#busiest button")
		page.await("#key-state", shown+" bucket Used at last charge 2")
		page.click("#reset")
		page.await("#key-outcome", "Reset.")
		assert.Zero(t, client.Do("EXISTS", key).Int)

		page.click("#busiest li:nth-child(2) button")
		page.await("#key-state", "Remaining 0 of 2")
		page.click("#reset")
		page.await("#key-outcome", "Reset.")
		page.click("#block")
		page.await("#key-outcome", "Blocked.")
		assert.Zero(t, client.Do("RL.CHECK", "ada", "free").Items[0].Int)
		page.click("#lift")
		page.await("#key-outcome", "lifted")
		assert.EqualValues(t, 1, client.Do("RL.CHECK", "ada", "free").Items[0].Int)

		page.enter("#key", `a\b`)
		page.await("#key-error", "write a backslash as")

		require.NoError(t, os.WriteFile(policies, []byte("policies:\n  free:\n    limits: [fast]\n"), 0o600))
		page.await("#policies .alert", `invalid rule "fast"`)
		harness.Eventually(t, "the chart has both curves", func() bool {
			return evaluate[int](page, `document.querySelectorAll("#rate-plot .curve").length`) == 2
		})
	})

	t.Run("workbench", func(t *testing.T) {
		keys := client.Do("DBSIZE").Int
		page := chromium.open(t, url+"?narrow#algorithms", narrowWindow)
		page.await(".lane:nth-of-type(3)", "Allowed 40 Denied 0")
		page.await(".lane:nth-of-type(5)", "Allowed 20 Denied 20")
		page.requireNoSidewaysScroll()
		page.enter("[data-view=algorithms] [name=rule]", "1/fortnight")
		page.await(".alert", `invalid rule "1/fortnight"`)
		page.enter("[data-view=algorithms] [name=rule]", "1/m")
		page.await(".lane", "log:1/1m")
		page.click("[name=send]")
		page.await(".lane:nth-of-type(5)", "Yours at 0 ms: allowed, 0 left")
		page.click(".lane svg")
		page.await(".lane:nth-of-type(5)", "denied, retry in")

		page.click(`a[href="#race"]`)
		page.await(".lane:nth-of-type(2)", "Allowed 5 Denied 35 Over the limit 0")
		page.requireNoSidewaysScroll()
		page.click(`a[href="#outage"]`)
		page.await(".lane h3", "No outage Fail open Fail closed Local fallback")
		page.requireNoSidewaysScroll()
		assert.Equal(t, keys, client.Do("DBSIZE").Int, "the workbench touched real keys")
	})

	t.Run("cluster", func(t *testing.T) {
		flags := []string{"--shards", "1", "--http", "127.0.0.1:0", "--region", "eu", "--regions", "us=" + harness.Listen(t).Addr().String()}
		cluster := harness.PlanCluster(t, 3, harness.Options{Args: flags})
		cluster.Nodes[0].Options.Env = []string{"SLUICE_POLICIES=" + consolePolicyFile(t, consolePolicies)}
		cluster.Start()
		cluster.Nodes[1].Dial(t).Do("RL.TAKE", "anywhere", "1/h")
		page := chromium.open(t, consoleURL(t, cluster.Nodes[0].Process), narrowWindow)
		page.await("#whose", "Only node a's figures")
		page.await("#busiest", "anywhere 1")
		page.await("#policies .alert", "b, c: no file")
		page.await("#cluster", "up "+cluster.Leader(0).Address+" 0 1")
		page.await("#regions", "Usage that node a sends to the others us")
		page.requireNoSidewaysScroll()
		cluster.Nodes[2].Kill()
		page.await("#cluster", "c down")
	})
}

func TestConsoleCalls(t *testing.T) {
	node := harness.Sluice(t, "--ephemeral", "--http", "127.0.0.1:0", "--policies", consolePolicyFile(t, consolePolicies))
	url, client := consoleURL(t, node), node.Dial(t)
	client.Do("SET", "counter", "7")
	client.Do("RL.TAKE", strings.Repeat("k", 600), "1/h")

	const json = "application/json"
	for _, call := range []struct {
		method, path, kind, body string
		status                   int
		want                     string
	}{
		{"GET", "", "", "", 200, "<title>Sluice</title>"},
		{"GET", "console/assets/missing.js", "", "", 404, ""},
		{"GET", "console/top", "", "", 200, `k","count":1,"cut":true`},
		{"GET", "console/key/reset?key=counter", "", "", 405, ""},
		{"POST", "console/key/reset", "text/plain", `{"key": "counter"}`, 415, "must be application/json"},
		{"POST", "console/key/reset", json, `{"key": "counter", "polcy": "free"}`, 400, "unknown field"},
		{"POST", "console/key/reset", json, `{"key": "counter"} {}`, 400, "goes on after"},
		{"POST", "console/key/reset", json, `{"key": "counter", "policy": "gold"}`, 400, "unknown policy"},
		{"POST", "console/key/reset", json, `{"key": "` + strings.Repeat("k", 65<<10) + `"}`, 413, "at most 65536 bytes"},
		{"POST", "console/key/block", json, `{"key": "counter"}`, 400, "give ms"},
		{"POST", "console/key/block", json, `{"key": "counter", "ms": -1}`, 400, "WRONGTYPE"},
		{"POST", "console/key", json, `{"key": "counter"}`, 200, `{"type":"string","ttl_ms":-1}`},
		{"POST", "console/key", json, `{"key": "staff:ada", "policy": "free"}`, 200, `{"keys":[],"plan":"override"}`},
		{"POST", "console/key/block", json, `{"key": "", "ms": -1}`, 200, `"OK"`},
		{"POST", "console/key", json, `{"key": ""}`, 200, `"blocked_ms":-1`},
		{"POST", "console/workbench/race", json, `{"clients": 1000, "limit": 1}`, 400, "1 to 12 clients"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), call.method, url+call.path, strings.NewReader(call.body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", call.kind)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, call.status, response.StatusCode, "%s %.60s", call.path, call.body)
		assert.Contains(t, string(body), call.want)
		assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
	}
}
