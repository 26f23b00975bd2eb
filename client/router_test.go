package client

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/test/harness"
)

// balance starts a load balancer that has no health checks: it hangs up if the next node in turn is down.
func balance(t *testing.T, addresses ...string) string {
	listener := harness.Listen(t)
	go func() {
		for turn := 0; ; turn++ {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = near.Close() }()
				far, err := net.Dial("tcp", addresses[turn%len(addresses)])
				if err != nil {
					return
				}
				defer func() { _ = far.Close() }()
				// Like a real balancer, it passes on the end of each direction by itself. To close
				// both at once could reset the connection before the client has read its last replies.
				pump := func(to, from net.Conn) {
					_, _ = io.Copy(to, from)
					_ = to.(*net.TCPConn).CloseWrite()
				}
				var pumps sync.WaitGroup
				pumps.Go(func() { pump(far, near) })
				pump(near, far)
				pumps.Wait()
			}()
		}
	}()
	return listener.Addr().String()
}

// startAll is like the cluster's Start, which needs each node to advertise its real address.
func startAll(t *testing.T, cluster *harness.Cluster) {
	for _, node := range cluster.Nodes {
		if !node.Running() {
			node.Launch()
		}
	}
	for _, node := range cluster.Nodes {
		node.AwaitServing()
	}
	for _, node := range cluster.Nodes {
		admin := node.Dial(t)
		harness.Eventually(t, "the node sees all others, and a leader", func() bool {
			return strings.Contains(admin.Do("CLUSTER", "INFO").Text, "cluster_state:ok") && !strings.Contains(admin.Do("CLUSTER", "NODES").Text, "fail")
		})
	}
}

func TestARollingRestartDegradesNoCall(t *testing.T) {
	t.Parallel()
	for _, behindBalancer := range []bool{false, true} {
		t.Run(fmt.Sprint("balancer=", behindBalancer), func(t *testing.T) {
			t.Parallel()
			cluster := harness.PlanCluster(t, 3, harness.Options{})
			if behindBalancer {
				// As under a port mapping, the slot map names an address that is another server's.
				stranger := harness.Sluice(t, "--ephemeral")
				for _, node := range cluster.Nodes {
					node.Options.Args = append(node.Options.Args, "--advertise", stranger.Address)
				}
			}
			startAll(t, cluster)
			address := cluster.Nodes[0].Address
			if behindBalancer {
				address = balance(t, cluster.Addresses()...)
			}
			c, limit := connect(t, Options{}, address), Limit{Rule: "fixed:1000000000/12months", AlwaysAsk: true}

			ctx, stop := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			var taken [8]atomic.Int64
			for i := range taken {
				callers.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
						if d, err := c.Take(t.Context(), fmt.Sprint(i), limit); !assert.NoError(t, err) || !assert.NoError(t, d.Outage) {
							stop()
						}
						taken[i].Add(1)
					}
				})
			}
			for _, node := range cluster.Nodes {
				node.Stop()
				startAll(t, cluster)
			}
			stop()
			callers.Wait()
			direct := cluster.Nodes[0].Dial(t)
			for i := range taken {
				assert.Equal(t, 1_000_000_000-taken[i].Load(), direct.Do("RL.PEEK", fmt.Sprint(i), limit.Rule).Items[2].Int)
			}
		})
	}
}

func TestTheClientFollowsAFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*harness.Process){"crash": (*harness.Process).Kill, "pause": (*harness.Process).Freeze} {
		t.Run(name, func(t *testing.T) {
			leader := harness.NewCluster(t, 3, "--shards", "1").Leader(0)
			defer leader.Kill()
			c := connect(t, Options{Timeout: time.Second}, leader.Address)
			awaitServer(t, c, "k")
			heat(t, c, "k", roomy)
			fail(leader.Process)
			awaitServer(t, c, "k")
			heat(t, c, "fresh", roomy)
		})
	}
}

// pretendMember serves as a member of a cluster of two, which claims all slots itself.
func pretendMember(listeners [2]net.Listener, self int, isolated bool) (calls *atomic.Int64) {
	calls = new(atomic.Int64)
	state, reply := "ok", allowingReply
	if isolated {
		state, reply = "fail", "-TRYAGAIN not executed\r\n"
	}
	go func() {
		_ = redcon.Serve(listeners[self], func(conn redcon.Conn, command redcon.Command) {
			switch name := string(command.Args[0]); {
			case name == "HELLO":
				conn.WriteRaw([]byte("%1\r\n+proto\r\n:3\r\n"))
			case name == "CLUSTER" && string(command.Args[1]) == "INFO":
				conn.WriteBulkString("cluster_state:" + state)
			case name == "CLUSTER":
				conn.WriteBulkString(fmt.Sprintf("n%d %s@1 myself,master - 0 0 0 connected 0-16383\nn%d %s@1 master,fail - 0 0 0 disconnected\n",
					self, listeners[self].Addr(), 1-self, listeners[1-self].Addr()))
			case name == "RL.PEEK":
				calls.Add(1)
				conn.WriteRaw([]byte(reply))
			default:
				conn.WriteError("ERR unknown command")
			}
		}, nil, nil)
	}()
	return calls
}

func TestAnIsolatedNodesSlotMapIsNotFollowed(t *testing.T) {
	t.Parallel()
	listeners := [2]net.Listener{harness.Listen(t), harness.Listen(t)}
	misled := pretendMember(listeners, 0, true)
	pretendMember(listeners, 1, false)
	c := connect(t, Options{}, listeners[0].Addr().String())
	for start := time.Now(); time.Since(start) < 3*upkeepInterval/2; time.Sleep(time.Millisecond) {
		expect(t, FromServer, true, 4)(c.Peek(t.Context(), "k", roomy))
	}
	assert.Zero(t, misled.Load())
}

func TestCallsGoToTheirKeysLeader(t *testing.T) {
	v := parseNodes("a 10.0.0.1:6379@7380 myself,master - 0 0 0 connected 8192-16383\n" +
		"b ::1:6379@7380 master - 0 0 0 connected 0 1-8191\n" +
		"c :0@7380 master,fail,noaddr - 0 0 0 disconnected\n")
	require.Equal(t, []member{{"a", "10.0.0.1:6379"}, {"b", "[::1]:6379"}, {"c", ""}}, v.members)
	assert.Equal(t, "a", v.selfID)

	a, b := &connection{nodeID: "a"}, &connection{nodeID: "b"}
	r := &routes{connections: []*connection{a, b}, slots: v.slots}
	assert.Same(t, b, r.pick(harness.KeyOn(0, 2, "k")))
	assert.Same(t, a, r.pick(harness.KeyOn(1, 2, "k")))
	b.leaderless.Store(true)
	assert.Same(t, a, r.pick(harness.KeyOn(0, 2, "k")))
}
