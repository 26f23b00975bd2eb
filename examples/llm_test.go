package examples

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestTheLLMGatewayMetersItsStreams(t *testing.T) {
	t.Parallel()
	policies, err := filepath.Abs("llm/policies.yaml")
	require.NoError(t, err)
	server := harness.Sluice(t, "--ephemeral", "--policies", policies)
	admin := server.Dial(t)
	// The model rests for an hour after each token, so a stream lasts until its caller hangs up.
	gateway := harness.Start(t, build(t, "llm"), harness.Options{
		Args: []string{"--listen=127.0.0.1:0", "--sluice", server.Address, "--timeout", harness.Patience.String(), "--token-time=1h"},
	})
	url := gateway.AwaitLog(`serving (http://\S+/)\n`)[1] + "complete"

	// open reads the start of the answer, and returns what hangs up.
	open := func(key string, maxTokens, status int, start string) (hangUp func()) {
		t.Helper()
		body := fmt.Sprintf(`{"prompt": "one two three", "max_tokens": %d}`, maxTokens)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		got, _ := io.ReadAll(io.LimitReader(response.Body, int64(len(start))))
		require.Equal(t, fmt.Sprint(status, start), fmt.Sprint(response.StatusCode, string(got)))
		return func() { _ = response.Body.Close() }
	}
	spent := func() int64 {
		return admin.Do("RL.POLICY", "USAGE", "acme", "org").Field("limits").Items[0].Field("used").Int
	}

	const estimate, oneToken = 3*3 + 100*15, 3*3 + 15
	hangUp := open("demo-ada", 100, http.StatusOK, "data: one\n\n")
	open("demo-ada", 100, http.StatusOK, "data: one\n\n")
	open("demo-ada", 100, http.StatusTooManyRequests, `over the limit "streams" of the key`)
	open("demo-bob", 5000, http.StatusTooManyRequests, `over the limit "tpm" of the key`)
	open("demo-bob", 0, http.StatusBadRequest, "send JSON")
	open("made-up", 100, http.StatusUnauthorized, "unknown API key")
	assert.EqualValues(t, 2*estimate, spent())

	hangUp()
	harness.Eventually(t, "the stream is settled", func() bool { return spent() == estimate+oneToken })
	open("demo-ada", 100, http.StatusOK, "data: one\n\n")
	admin.Do("RL.POLICY", "ASSIGN", "key:2", "key", "PLAN", "pro")
	open("demo-bob", 5000, http.StatusOK, "data: one\n\n")
}
