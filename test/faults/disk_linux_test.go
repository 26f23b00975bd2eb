package faults

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/test/harness"
)

// diskIsFull needs no hook in the source, because a limit on file size causes it.
const diskIsFull = "the disk is full"

// setDisk gives a node's disk a fault, or makes it sound with "".
func setDisk(t *testing.T, n *harness.Node, fault string) {
	var limit unix.Rlimit
	require.NoError(t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	if limit.Cur = limit.Max; fault == diskIsFull {
		limit.Cur = 0
	}
	require.NoError(t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, &limit, nil))
	writeFaultFile(t, n, diskFile, fault)
}

// withProbe has a node that is yet to start serve HTTP, and returns a function that asks its /readyz.
func withProbe(t *testing.T, n *harness.Node) (isReady func() bool) {
	address := harness.LastingAddress(t)
	n.Options.Args, n.Options.Env = append(n.Options.Args, "--http", address), append(n.Options.Env, faultyDisk)
	return func() bool {
		response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + address + "/readyz")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode == http.StatusOK
	}
}

func TestALoneNodeRetriesASyncThatIsInterrupted(t *testing.T) {
	t.Parallel()
	n := harness.PlanLoneNode(t, "--sync-always")
	n.Options.Env = []string{faultyDisk}
	writeFaultFile(t, n, diskFile, syncsAreInterrupted)
	n.Start()
	client := n.Dial(t)
	for i := range int64(50) {
		require.Equal(t, i+1, client.Do("INCR", "count").Int)
	}
	assert.NotContains(t, n.Log(), "disk")
}

func TestALoneNodeAnswersReadsWhileItsDiskHangs(t *testing.T) {
	t.Parallel()
	for _, trial := range []struct {
		mode, fault string
		// firstWrite matches the reply to the first write. By default, a sync's first second holds up no call.
		firstWrite string
	}{
		{"--sync-always=false", writesHang, "^-UNKNOWN"},
		{"--sync-always", syncsHang, "^-UNKNOWN"},
		{"--sync-always=false", syncsHang, `^(\+OK|-UNKNOWN)`},
	} {
		t.Run(trial.mode+" and "+trial.fault, func(t *testing.T) {
			t.Parallel()
			n := harness.PlanLoneNode(t, trial.mode)
			// With one core there is one event loop, which all connections share.
			n.Options.Env = []string{"GOMAXPROCS=1"}
			isReady := withProbe(t, n)
			n.Start()
			writer, reader, pinger := n.Dial(t), n.Dial(t), n.Dial(t)
			for _, client := range []*harness.Client{writer, reader, pinger} {
				require.Equal(t, "OK", client.Do("SET", "old", "v").Text)
			}
			// These calls arrive together, so they are in the batch whose commit hangs.
			n.Freeze()
			setDisk(t, n, trial.fault)
			writer.Send("SET", "new", "v")
			reader.Send("GET", "old")
			pinger.Send("PING")
			n.Signal(syscall.SIGCONT)
			assert.Equal(t, "PONG", pinger.Receive().Text)
			assert.Equal(t, "v", reader.Receive().Text)
			assert.Regexp(t, trial.firstWrite, writer.Receive().String())

			require.NotNil(t, n.AwaitLog(`level=ERROR msg="the disk has failed.*does not answer`))
			assert.False(t, isReady())
			assert.Equal(t, "v", n.Dial(t).Do("GET", "old").Text)
			assert.True(t, isError(writer.Do("SET", "refused", "v"), "MISCONF"))

			setDisk(t, n, "")
			harness.Eventually(t, "the node is ready", isReady)
			harness.Eventually(t, "writes resume", func() bool { return writer.Do("SET", "late", "v").Text == "OK" })
			n.Kill()
			n.Start()
			assert.Equal(t, `["v" "v" "v"]`, n.Dial(t).Do("MGET", "old", "new", "late").String())
		})
	}
}

func TestALoneNodeAnswersTheHTTPRequestWhoseWriteHangs(t *testing.T) {
	t.Parallel()
	n, address := harness.PlanLoneNode(t, "--sync-always=false"), harness.LastingAddress(t)
	n.Options.Args, n.Options.Env = append(n.Options.Args, "--http", address), []string{faultyDisk}
	n.Start()
	take := func() (status int) {
		order := strings.NewReader(`{"key":"k","rule":"1000000/h"}`)
		response, err := (&http.Client{Timeout: harness.Patience}).Post("http://"+address+"/v1/take", "application/json", order)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	require.Equal(t, http.StatusOK, take())
	setDisk(t, n, writesHang)
	assert.Equal(t, http.StatusServiceUnavailable, take())
	setDisk(t, n, "")
	harness.Eventually(t, "decisions resume", func() bool { return take() == http.StatusOK })
}

func TestAReplicaHealsOnceItsDiskIsSound(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{diskIsFull, syncsFail, syncsHang} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			c, isReady := planCluster(t), make(map[*harness.Node]func() bool)
			for _, n := range c.Nodes {
				n.Options.Dir, isReady[n] = harness.QuickFolder(t), withProbe(t, n)
			}
			c.Start()
			load := c.startWorkload(1, c.Nodes...)
			var healed *harness.Node
			for _, choose := range []func(int) *harness.Node{c.Leader, c.Follower} {
				healed = choose(0)
				id := c.self(healed).ID
				load.awaitProgress(callsPerKeySet)
				setDisk(t, healed, fault)
				harness.Eventually(t, "the node shows its failure", func() bool { return !isReady[healed]() && c.self(healed).DiskFailure != "" })
				assert.Equal(t, "OK", c.insist(healed, "SET", "forwarded", "v").Text)
				load.awaitProgress(callsPerKeySet)
				setDisk(t, healed, "")
				harness.Eventually(t, "the node is ready", isReady[healed])
				assert.Equal(t, id, c.self(healed).ID, "it has lost nothing, so it is the same member")
			}
			// Without the node that has healed, there would now be no majority.
			c.others(healed)[0].Kill()
			load.awaitProgress(callsPerKeySet)
			assert.Empty(t, load.finish())
		})
	}
}
