package faults

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/test/harness"
)

// A network is a proxy for all connections between peers. While a link is cut, its bytes are held back
// without an error. They arrive late when the link heals, as they would over TCP.
type network struct {
	t       testing.TB
	mutex   sync.Mutex
	healed  *sync.Cond
	targets map[string]string
	cuts    []cut
}

// A flow is one direction of the connections that one node opens to another.
type flow struct{ caller, from, to string }

// A cut reports whether it blocks a flow.
type cut func(flow) bool

func isolate(name string) cut { return func(f flow) bool { return f.from == name || f.to == name } }
func deafen(name string) cut  { return func(f flow) bool { return f.to == name } }
func silence(name string) cut { return func(f flow) bool { return f.from == name } }

// firewall lets a node call others, but not be called.
func firewall(name string) cut {
	return func(f flow) bool { return f.caller != name && isolate(name)(f) }
}

func separate(a, b string) cut { return func(f flow) bool { return isolate(a)(f) && isolate(b)(f) } }

func newNetwork(t testing.TB) *network {
	n := &network{t: t, targets: make(map[string]string)}
	n.healed = sync.NewCond(&n.mutex)
	t.Cleanup(n.heal)
	return n
}

// cut replaces the cuts that are in force.
func (n *network) cut(cuts ...cut) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.cuts = cuts
	n.healed.Broadcast()
}

func (n *network) heal() { n.cut() }

func (n *network) awaitOpen(f flow) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for slices.ContainsFunc(n.cuts, func(blocks cut) bool { return blocks(f) }) {
		n.healed.Wait()
	}
}

// connect has the connections to the address that listenFor gave for a node's name go to that node.
func (n *network) connect(node *harness.Node) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.targets[node.Name] = node.PeerAddress
}

// listenFor returns the address at which peers are to reach a node.
func (n *network) listenFor(name string) string {
	listener := harness.Listen(n.t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(conn, name)
		}
	}()
	return listener.Addr().String()
}

func (n *network) relay(incoming net.Conn, callee string) {
	defer func() { _ = incoming.Close() }()
	input := bufio.NewReader(incoming)
	caller := callerOf(input)
	n.awaitOpen(flow{caller, caller, callee})
	n.mutex.Lock()
	target := n.targets[callee]
	n.mutex.Unlock()
	outgoing, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go n.carry(flow{caller, caller, callee}, input, outgoing)
	n.carry(flow{caller, callee, caller}, outgoing, incoming)
}

func (n *network) carry(f flow, from io.Reader, to net.Conn) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		size, readErr := from.Read(buffer)
		n.awaitOpen(f)
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

// callerOf returns the name in a connection's Hello, or "" if it has none.
func callerOf(input *bufio.Reader) string {
	const headerSize = len("sluice-peer/1\n") + 2
	header, err := input.Peek(headerSize)
	if err != nil || !strings.HasPrefix(string(header), "sluice") {
		return ""
	}
	message, _ := input.Peek(headerSize + int(binary.BigEndian.Uint16(header[headerSize-2:])))
	var hello peer.Hello
	_ = json.Unmarshal(message[headerSize:], &hello)
	name, _, _ := strings.Cut(hello.From, "-")
	return name
}
