// Package peer connects the nodes of a cluster, through one port each.
//
// A connection starts with a Hello that says who calls whom, and what for. The
// other end may refuse it. With a secret, all of this runs inside TLS.
package peer

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"
)

// A Purpose is what a connection is for.
type Purpose string

// The purposes of connections. Each has its own, so that none queues behind another.
const (
	// Greeting is for nodes that are not yet in one cluster.
	Greeting   Purpose = "greeting"
	Control    Purpose = "control"
	Forwarding Purpose = "forwarding"
	Broker     Purpose = "broker"
	Raft       Purpose = "raft"
)

// Version is that of all that peers say to each other. Nodes of different versions refuse each other.
const Version = 2

// A Hello opens a connection.
type Hello struct {
	// Version is filled in by Dial. Nodes of version 1 send none.
	Version int
	// Purpose has another name than in version 1, so that those nodes refuse it.
	Purpose  Purpose `json:"For"`
	Cluster  string
	From, To string
	// A connection for Raft names its group, and the shards that the caller's replica has.
	Group, First, End int
	// It also has the progress of the caller's log, and the last that the caller has seen of the callee's.
	Progress, CalleeProgress Progress `json:",omitzero"`
	// Via lists the members that have yet to relay the connection, and Origin is the
	// one that opened it. From is always the node at the other end of this hop.
	Via    []string `json:",omitempty"`
	Origin string   `json:",omitempty"`
	// Renews is the ID of the connection that a renewal is for.
	Renews string `json:",omitempty"`
}

// Callee returns the member that this hop of the connection is meant to reach.
func (h Hello) Callee() string {
	if len(h.Via) > 0 {
		return h.Via[0]
	}
	return h.To
}

// A welcome answers a Hello. Nodes of version 1 send and expect only a refusal, as a bare string.
type welcome struct {
	Version int
	Refusal RefusalError
}

func versionError(theirs int) error {
	return fmt.Errorf("the nodes run releases of Sluice that cannot work together (peer protocols %d and %d); upgrade as CHANGELOG.md says", max(theirs, 1), Version)
}

// A RefusalError is the other end's reason not to accept a connection.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

const (
	// magic opens the first message each way. It stays the same in every version, so that nodes can tell each other theirs.
	magic          = "sluice-peer/1\n"
	maxMessageSize = 4 << 10
	openingTime    = time.Second
	// maxOpening bounds the connections that have yet to say who they are.
	maxOpening = 256
)

// Sockets are what a Network runs on. A nil value stands for TCP, and simulations bring their own.
type Sockets interface {
	Listen(address *net.TCPAddr) (net.Listener, error)
	// Dial returns a connection whose RemoteAddr is a *net.TCPAddr.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type tcp struct{}

func (tcp) Listen(address *net.TCPAddr) (net.Listener, error) { return net.ListenTCP("tcp", address) }

func (tcp) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// A Network is a node's end of its cluster's connections.
type Network struct {
	sockets  Sockets
	listener net.Listener
	gate     gate
	log      *slog.Logger

	mutex  sync.Mutex
	conns  map[net.Conn]credential
	closed bool
	// warned is when a node of another version was last logged.
	warned time.Time
}

// Listen opens the peer port. secrets returns those in use at the time. If it is nil, the port must be on loopback.
func Listen(sockets Sockets, address string, secrets func() *Secrets, log *slog.Logger) (*Network, error) {
	if sockets == nil {
		sockets = tcp{}
	}
	n := &Network{sockets: sockets, gate: gate{secrets: secrets, log: log}, log: log, conns: make(map[net.Conn]credential)}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && secrets == nil && !resolved.IP.IsLoopback() {
		err = ErrNeedsSecret
	}
	if err != nil {
		return nil, err
	}
	n.listener, err = sockets.Listen(resolved)
	if err == nil && secrets != nil {
		go n.followSecrets()
	}
	return n, err
}

// Address returns where the network listens.
func (n *Network) Address() string { return n.listener.Addr().String() }

// ErrNeedsSecret refuses to talk in the clear to other machines.
var ErrNeedsSecret = errors.New("peers beyond loopback need a cluster secret")

// Serve accepts connections until Close. For each, admit returns the function
// that then serves it and closes it, or a reason to refuse.
func (n *Network) Serve(admit func(Hello) (serve func(net.Conn), refusal error)) {
	opening := make(chan struct{}, maxOpening)
	for {
		conn, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(openingTime / 10)
			continue
		}
		opening <- struct{}{}
		go func() {
			tracked := n.track(conn)
			conn := n.gate.incoming(tracked)
			serve, err := n.answer(conn, admit)
			if <-opening; err != nil {
				n.gate.explain(conn, err)
				_ = conn.Close()
				return
			}
			n.noteCredential(tracked, credentialOf(conn, ""))
			serve(conn)
		}()
	}
}

func (n *Network) answer(conn net.Conn, admit func(Hello) (func(net.Conn), error)) (serve func(net.Conn), err error) {
	_ = conn.SetDeadline(time.Now().Add(openingTime))
	body, err := receive(conn)
	var hello Hello
	if err = cmp.Or(err, json.Unmarshal(body, &hello)); err != nil {
		return nil, err
	}
	switch {
	case hello.Version != Version:
		err = n.otherVersion(cmp.Or(hello.From, conn.RemoteAddr().String()), hello.Version)
	case hello.Purpose == renewal:
		serve = func(conn net.Conn) { _ = conn.Close() }
		err = n.renew(hello.Renews, credentialOf(conn, "").secret)
	default:
		serve, err = admit(hello)
	}
	answer := welcome{Version: Version}
	if err != nil {
		answer.Refusal = RefusalError(err.Error())
	}
	if hello.Version == 0 {
		return nil, errors.Join(err, send(conn, answer.Refusal))
	}
	return serve, errors.Join(err, send(conn, answer), conn.SetDeadline(time.Time{}))
}

// otherVersion logs a node of another version now and then, and returns the reason to refuse it.
func (n *Network) otherVersion(peer string, version int) error {
	const interval = 5 * time.Second
	err := versionError(version)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if time.Since(n.warned) > interval {
		n.warned = time.Now()
		n.log.Error("refusing a peer", "peer", peer, "cause", err)
	}
	return err
}

// Dial connects to a peer.
func (n *Network) Dial(ctx context.Context, address string, hello Hello) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, openingTime)
	defer cancel()
	conn, err := n.sockets.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	remote := conn.RemoteAddr().(*net.TCPAddr)
	tracked := n.track(conn)
	if conn = tracked; n.gate.secrets != nil {
		conn = n.gate.outgoing(conn)
	} else if !remote.IP.IsLoopback() {
		return nil, errors.Join(ErrNeedsSecret, conn.Close())
	}
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	var body []byte
	hello.Version = Version
	if err = send(conn, hello); err == nil {
		body, err = receive(conn)
	}
	var answer welcome
	switch {
	case err != nil:
		err = fmt.Errorf("%s did not answer as a peer (is it a peer address, with the same cluster secret?): %w", address, err)
	case json.Unmarshal(body, &answer) != nil || answer.Version != Version:
		err = n.otherVersion(address, answer.Version)
	case answer.Refusal != "":
		err = answer.Refusal
	default:
		n.noteCredential(tracked, credentialOf(conn, address))
		return conn, conn.SetDeadline(time.Time{})
	}
	_ = conn.Close()
	return nil, err
}

// Close closes the port and all connections.
func (n *Network) Close() {
	_ = n.listener.Close()
	n.mutex.Lock()
	n.closed = true
	n.mutex.Unlock()
	n.Disconnect()
}

// Disconnect closes the connections that are open now.
func (n *Network) Disconnect() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for conn := range n.conns {
		_ = conn.Close()
	}
}

type trackedConn struct {
	net.Conn
	network *Network
}

func (n *Network) track(conn net.Conn) trackedConn {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.conns[conn] = (credential{}); n.closed {
		_ = conn.Close()
	}
	return trackedConn{conn, n}
}

func (c trackedConn) Close() error {
	c.network.mutex.Lock()
	defer c.network.mutex.Unlock()
	delete(c.network.conns, c.Conn)
	return c.Conn.Close()
}

func send[Message Hello | welcome | RefusalError](conn net.Conn, message Message) error {
	body, err := json.Marshal(message)
	if err == nil {
		_, err = conn.Write(append(binary.BigEndian.AppendUint16([]byte(magic), uint16(len(body))), body...))
	}
	return err
}

// receive reads no further than the message, since the connection then goes to others.
func receive(conn net.Conn) (body []byte, err error) {
	var header [len(magic) + 2]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	if strings.HasPrefix(string(header[:]), tlsOpening) {
		return nil, errUnexpectedTLS
	}
	size := binary.BigEndian.Uint16(header[len(magic):])
	if string(header[:len(magic)]) != magic || size > maxMessageSize {
		return nil, errors.New("not Sluice's peer protocol")
	}
	body = make([]byte, size)
	_, err = io.ReadFull(conn, body)
	return body, err
}
