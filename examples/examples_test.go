// Package examples tests the sample services.
package examples

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// build returns the program that is in a folder.
func build(t *testing.T, folder string) string {
	program := filepath.Join(t.TempDir(), folder)
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./"+folder).CombinedOutput()
	require.NoError(t, err, "%s", output)
	// These tell go test when its cached result is out of date.
	for _, source := range []string{folder, "../client", "../client/middleware"} {
		_, _ = os.ReadDir(source)
	}
	return program
}

func TestGo(t *testing.T) {
	t.Parallel()
	program := build(t, "api")
	const password = "open sesame"
	newServer := func(t *testing.T) *harness.Process {
		return harness.SluiceWith(t, harness.Options{Args: []string{"--ephemeral"}, Env: []string{"SLUICE_PASSWORD=" + password}})
	}
	launch := func(t *testing.T, server *harness.Process, rule, password string, timeout time.Duration) service {
		p := harness.Start(t, program, harness.Options{
			Args: []string{"--listen", "127.0.0.1:0", "--sluice", server.Address, "--rule", rule, "--timeout", timeout.String()},
			Env:  []string{"SLUICE_PASSWORD=" + password},
		})
		if match := p.AwaitLog(`serving (http://\S+/)\n`); match != nil {
			return service{t, p, match[1]}
		}
		return service{t, p, ""}
	}

	t.Run("limits, and falls back when the server dies", func(t *testing.T) {
		server := newServer(t)
		s := launch(t, server, "2/h", password, harness.Patience)
		s.expectTwoThenDenial()
		admin := server.Dial(t)
		admin.Do("AUTH", password)
		assert.EqualValues(t, 1, admin.Do("EXISTS", "api:127.0.0.1").Int)
		server.Kill()
		s.expectDenial()
	})
	t.Run("falls back when the server freezes", func(t *testing.T) {
		server := newServer(t)
		s := launch(t, server, "2/h", password, 15*time.Millisecond)
		server.Freeze()
		s.expectTwoThenDenial()
	})
	for cause, mistake := range map[string]struct{ rule, password string }{
		"invalid rule":              {"2/fortnight", password},
		"invalid username-password": {"2/h", "wrong"},
	} {
		t.Run(cause, func(t *testing.T) {
			s := launch(t, newServer(t), mistake.rule, mistake.password, harness.Patience)
			if s.url != "" { // else it has refused to start
				s.get(http.StatusInternalServerError)
			}
			assert.NotNil(t, s.AwaitLog(cause))
		})
	}
}

type service struct {
	t *testing.T
	*harness.Process
	url string
}

func (s service) get(status int) (http.Header, string) {
	s.t.Helper()
	response, err := (&http.Client{Timeout: harness.Patience}).Get(s.url)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, status, response.StatusCode)
	return response.Header, string(body)
}

func (s service) expectTwoThenDenial() {
	s.t.Helper()
	header, body := s.get(http.StatusOK)
	assert.Equal(s.t, "hello\n", body)
	for name, pattern := range map[string]string{
		"X-RateLimit-Limit": `^2$`, "X-RateLimit-Remaining": `^1$`, "X-RateLimit-Reset": `^\d{10}$`,
		"RateLimit": `^"api";a=1;w=\d{4}$`, "RateLimit-Policy": `^"api";q=2\b`, "Retry-After": `^$`,
	} {
		assert.Regexp(s.t, pattern, header.Get(name), name)
	}
	s.get(http.StatusOK)
	s.expectDenial()
}

func (s service) expectDenial() {
	s.t.Helper()
	header, body := s.get(http.StatusTooManyRequests)
	assert.Regexp(s.t, `^\d{4}$`, header.Get("Retry-After"))
	assert.Regexp(s.t, `"allowed": ?false`, body)
}
