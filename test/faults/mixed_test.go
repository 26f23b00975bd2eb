package faults

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	// These pace the load to a fraction of a core.
	mixedClientsPerNode = 2
	pipelineInterval    = 1000 * time.Millisecond
	churnPerPipeline    = 900

	pipelinesPerConnection = 50
	// There are so many accounts that most go unused until a snapshot has replaced their entries in the log.
	accountsPerKind = 500

	vastLimit      = "1000000000"
	countingScript = `return redis.call('HINCRBY', KEYS[1], 'count', 1)`
)

// In the commands below, KEY, NUMBER, SHA and VALUE are filled in.

// counting are commands that add one to a key, and reply with its total. No limiter refills during a run.
var counting = []string{
	"RL.TAKE KEY 0/s,burst=" + vastLimit,
	"RL.TAKE KEY leaky:0/s,burst=" + vastLimit,
	"RL.TAKE KEY sliding:" + vastLimit + "/366d",
	"RL.TAKE KEY fixed:" + vastLimit + "/366d",
	"RL.TAKE KEY log:" + vastLimit + "/366d",
	"INCR KEY",
	"ZINCRBY KEY 1 member",
	"EVALSHA SHA 1 KEY",
}

// countingOnce is repeated with its ID until its outcome is known.
const countingOnce = "RL.TAKE KEY 0/s,burst=" + vastLimit + " ID NUMBER"

// churn makes keys that soon expire.
var churn = []string{
	"RL.TAKE KEY 1/s",
	"RL.TAKE KEY 2/5s ID NUMBER",
	"RL.TAKE KEY leaky:1/s,burst=5",
	"RL.TAKE KEY sliding:10/s",
	"RL.TAKE KEY fixed:10/2s",
	"RL.TAKE KEY log:10/3s",
	"RL.LEASE KEY 10/s 5",
	"RL.ACQUIRE KEY 3 2000 NUMBER",
	"CL.THROTTLE KEY 5 1 2",
	"RL.TAKE flooded 10/s",
	"SET KEY VALUE PX 1500",
	"GET KEY",
	"EVAL redis.call('HSET',KEYS[1],'field',ARGV[1])redis.call('PEXPIRE',KEYS[1],2000) 1 KEY VALUE",
	"EVAL redis.call('ZADD',KEYS[1],1,ARGV[1])redis.call('PEXPIRE',KEYS[1],900) 1 KEY NUMBER",
}

// staged are calls that take several steps. The last leaves a watch behind.
var staged = []string{
	"RL.TAKEALL KEY 1/s 1 KEY+ 1/s 1 flooded 10/s 1",
	"MGET KEY KEY+ KEY++",
	"WATCH KEY; MULTI; SET KEY VALUE PX 1000; EXEC",
	"WATCH {left}KEY",
}

// An account is a key that one client counts up.
type account struct {
	key, command string
	// least is the last total that was acknowledged, and most counts the calls that may have run.
	least, most int64
}

// A mixedLoad is clients that count up accounts among many other calls. Each stays with one
// node, so that some of a pipeline's calls run there and the rest are forwarded.
type mixedLoad struct {
	cluster cluster
	script  string
	clients []*mixedClient
	stop    context.CancelFunc
	running sync.WaitGroup
}

type mixedClient struct {
	*mixedLoad
	random          *rand.Rand
	accounts        []*account
	once            *account
	calls, failures int
}

func (c cluster) startMixedLoad(seed uint64) *mixedLoad {
	ctx, stop := context.WithCancel(c.t.Context())
	load := &mixedLoad{cluster: c, script: c.insist(c.Nodes[0], "SCRIPT", "LOAD", countingScript).Text, stop: stop}
	c.t.Cleanup(load.running.Wait)
	for number := range mixedClientsPerNode * len(c.Nodes) {
		client := &mixedClient{
			mixedLoad: load, random: rand.New(rand.NewPCG(seed, uint64(number))),
			once: &account{key: fmt.Sprint("once:", number), command: countingOnce},
		}
		for i := range accountsPerKind * len(counting) {
			client.accounts = append(client.accounts, &account{key: fmt.Sprint("account:", number, ":", i), command: counting[i%len(counting)]})
		}
		load.clients = append(load.clients, client)
		address := c.Nodes[number%len(c.Nodes)].Address
		load.running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pipelineInterval) {
				if conn, err := net.Dial("tcp", address); err == nil {
					client.use(ctx, conn)
				}
			}
		})
	}
	return load
}

func (m *mixedClient) use(ctx context.Context, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for left := pipelinesPerConnection; left > 0 && ctx.Err() == nil; left-- {
		first := len(counting) * m.random.IntN(accountsPerKind)
		accounts, others := append([]*account{m.once}, m.accounts[first:][:len(counting)]...), m.fresh(churn, churnPerPipeline)
		if left <= len(staged) {
			others = append(others, m.fresh(staged[len(staged)-left:][:1], 1)...)
		}
		if !m.exchange(conn, accounts, others) {
			return
		}
		time.Sleep(time.Duration(m.random.Int64N(int64(2 * pipelineInterval))))
	}
}

// fresh returns the calls of count random choices, each on a new key.
func (m *mixedClient) fresh(choices []string, count int) (calls [][]string) {
	for range count {
		key := "churn:" + strconv.FormatUint(m.random.Uint64(), 36)
		for command := range strings.SplitSeq(choices[m.random.IntN(len(choices))], "; ") {
			calls = append(calls, m.fill(command, key, m.random.Int64()))
		}
	}
	return calls
}

func (m *mixedClient) fill(command, key string, number int64) []string {
	args := strings.Fields(command)
	for i, arg := range args {
		switch {
		case arg == "NUMBER":
			args[i] = strconv.FormatInt(number, 10)
		case arg == "SHA":
			args[i] = m.script
		case arg == "VALUE":
			args[i] = strings.Repeat("v", m.random.IntN(1000)+1)
		case !strings.Contains(arg, "KEYS"):
			args[i] = strings.Replace(arg, "KEY", key, 1)
		}
	}
	return args
}

// exchange sends one pipeline, and reports whether the connection is still good.
func (m *mixedClient) exchange(conn net.Conn, accounts []*account, others [][]string) bool {
	var calls [][]string
	for _, a := range accounts {
		calls = append(calls, m.fill(a.command, a.key, a.least+1))
		a.most++
		if a.command == countingOnce {
			a.most = a.least + 1
		}
	}
	calls = append(calls, others...)
	var request strings.Builder
	for _, args := range calls {
		request.WriteString(harness.Encode(args...))
	}
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	_, _ = io.WriteString(conn, request.String())
	m.calls += len(calls)
	input := bufio.NewReader(conn)
	for i, args := range calls {
		reply, err := harness.ReadReply(input)
		switch t := m.cluster.t; {
		case err != nil:
			assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%q hung", args)
			m.failures += len(calls) - i
			return false
		case isError(reply, "TRYAGAIN") && i < len(accounts):
			accounts[i].most--
			fallthrough
		case isUndecided(reply):
			m.failures++
		case reply.Kind == harness.Error:
			t.Errorf("%q gave %v", args, reply)
		case i < len(accounts):
			a, total := accounts[i], totalOf(reply)
			assert.True(t, a.least < total && total <= a.most, "%q gave %v, after %d were acknowledged and of at most %d", args, reply, a.least, a.most)
			a.least = total
		}
	}
	return true
}

func totalOf(reply harness.Reply) int64 {
	if reply.Kind == harness.Array {
		return reply.Items[1].Int - reply.Items[2].Int
	}
	total, _ := strconv.ParseInt(reply.Text, 10, 64)
	return total
}

// finish stops the load, and checks every account once more.
func (l *mixedLoad) finish() (summary string) {
	l.stop()
	l.running.Wait()
	t := l.cluster.t
	conn := l.cluster.Nodes[0].Dial(t).Conn
	var calls, failures int
	var counted int64
	for _, m := range l.clients {
		for accounts := range slices.Chunk(append(m.accounts, m.once), accountsPerKind) {
			harness.Eventually(t, "all accounts answer", func() bool {
				before := m.failures
				require.True(t, m.exchange(conn, accounts, nil))
				return m.failures == before
			})
			for _, a := range accounts {
				counted += a.least
			}
		}
		calls, failures = calls+m.calls, failures+m.failures
	}
	return fmt.Sprintf("%d calls, of which %d got an error or lost their connection; the accounts hold %d", calls, failures, counted)
}
