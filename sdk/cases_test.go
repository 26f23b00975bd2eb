package sdk

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A setup says how an application limits a request. Each request carries it in
// the header X-Setup, so that one process can serve all cases.
type setup struct {
	Addresses      []string         `json:"addresses"`
	TimeoutMs      int64            `json:"timeoutMs,omitempty"`
	OnFailure      string           `json:"onFailure,omitempty"      yaml:"onFailure"`
	Tiers          []tier           `json:"tiers,omitempty"`
	Policy         string           `json:"policy,omitempty"`
	Costs          map[string]int64 `json:"costs,omitempty"`
	TrustedProxies []string         `json:"trustedProxies,omitempty" yaml:"trustedProxies"`
	// Case keeps apart the clients of cases that happen to use one port in turn.
	Case string `json:"case" yaml:"name"`
}

type tier struct {
	Name   string `json:"name"`
	Rule   string `json:"rule"`
	Header string `json:"header,omitempty"`
}

// testdata/cases.yaml describes these fields.
type (
	testCase struct {
		Setup setup `yaml:",inline"`
		Steps []step
	}
	step struct {
		Server, Call, Reply   string
		Request, Body, Spends string
		Send, Each            []string
		Headers               map[string]string
		Status                int
		Cost                  int64
		Recovers              bool
	}
)

// runCases runs the whole table against the application at an address.
func runCases(t *testing.T, application string) {
	file, err := os.Open("testdata/cases.yaml")
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	var cases []testCase
	require.NoError(t, decoder.Decode(&cases))
	policies, err := filepath.Abs("testdata/policies.yaml")
	require.NoError(t, err)

	for _, c := range cases {
		t.Run(c.Setup.Case, func(t *testing.T) {
			t.Parallel()
			run := caseRun{t: t, server: harness.PlanLoneNode(t, "--policies", policies), site: site{application, c.Setup}}
			run.server.Start()
			run.setup.Addresses, run.setup.TimeoutMs = []string{run.server.Address}, harness.Patience.Milliseconds()
			for _, s := range c.Steps {
				if s.Server == "freeze" {
					run.setup.TimeoutMs = 1000
				}
			}
			for _, s := range c.Steps {
				run.follow(s)
			}
		})
	}
}

type caseRun struct {
	site
	t      *testing.T
	server *harness.Node
}

func (r caseRun) follow(s step) {
	switch {
	case s.Server == "kill":
		r.server.Kill()
		// The client notices in its own time, and repeats a denial for 100 ms.
		time.Sleep(300 * time.Millisecond)
	case s.Server == "freeze":
		r.server.Freeze()
	case s.Server == "start":
		r.server.Start()
	case s.Call != "":
		conn := r.server.Dial(r.t)
		harness.Eventually(r.t, s.Call+" replies "+s.Reply, func() bool {
			return whole(s.Reply).MatchString(conn.Do(strings.Fields(s.Call)...).String())
		})
	case len(s.Each) == 0:
		r.request(s, "")
	default:
		for _, value := range s.Each {
			r.request(s, value)
		}
	}
}

func (r caseRun) request(s step, value string) {
	line := strings.ReplaceAll(s.Request, "$", value)
	fields := make([]string, len(s.Send))
	for i, field := range s.Send {
		fields[i] = strings.ReplaceAll(field, "$", value)
	}
	what, status, usedBefore := fmt.Sprint(line, fields), cmp.Or(s.Status, http.StatusOK), r.used(s.Spends)
	var got response
	harness.Eventually(r.t, what+" recovers", func() bool {
		var err error
		got, err = r.send(line, fields...)
		require.NoError(r.t, err, what)
		return !s.Recovers || got.status == status
	})
	require.Equal(r.t, status, got.status, what)
	for name, pattern := range s.Headers {
		assert.Regexp(r.t, whole(pattern), got.header.Get(name), "%s: %s", what, name)
	}
	if s.Body != "" {
		assert.Regexp(r.t, whole(s.Body), strings.Join(strings.Fields(got.body), ""), what)
	}
	if s.Spends != "" {
		assert.Equal(r.t, cmp.Or(s.Cost, 1), r.used(s.Spends)-usedBefore, "%s spends from %s", what, s.Spends)
	}
}

// used returns the usage of a key under the first tier, or else whether the key exists.
func (r caseRun) used(key string) int64 {
	if key == "" {
		return 0
	}
	conn := r.server.Dial(r.t)
	defer conn.Close()
	if len(r.setup.Tiers) == 0 {
		return conn.Do("EXISTS", key).Int
	}
	decision := conn.Do("RL.PEEK", key, r.setup.Tiers[0].Rule).Items
	return decision[1].Int - decision[2].Int
}

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") }

// A site is an application under one setup.
type site struct {
	address string
	setup   setup
}

type response struct {
	status int
	header http.Header
	body   string
}

// send writes the request itself, because net/http would tidy its path and headers.
func (s site) send(line string, fields ...string) (response, error) {
	conn, err := net.DialTimeout("tcp", s.address, harness.Patience)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	encoded, err := json.Marshal(s.setup)
	if err != nil {
		return response{}, err
	}
	if len(fields) == 0 || !strings.HasPrefix(fields[0], "Host:") {
		fields = append([]string{"Host: localhost"}, fields...)
	}
	const format = "%s HTTP/1.1\r\n%s\r\nX-Setup: %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
	if _, err := fmt.Fprintf(conn, format, line, strings.Join(fields, "\r\n"), encoded); err != nil {
		return response{}, err
	}
	method, _, _ := strings.Cut(line, " ")
	answer, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		return response{}, err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	return response{answer.StatusCode, answer.Header, string(body)}, err
}
