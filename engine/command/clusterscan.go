package command

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/sluicedb/sluice/protocol"
)

// A scan through any node covers the whole cluster, as a plain client expects. But a
// Cluster client scans every primary, and with several would get each key from each.
// Nothing on such a connection tells it from a plain one, so the scans are matched up:
//
//   - A host that has read the slot map gets an empty first page, and its scan is noted.
//   - By its second call, a Cluster client has begun the same scan on all primaries.
//     One of them then covers the cluster, and the others end.
//   - In any other case the scan covers the cluster, which repeats keys but misses none.
//
// The leader of the first group keeps the notes, in memory. It is always its own scan
// that goes on, so every client gets all keys even if two of them scan at once.

// Scans are a node's notes on the scans that may be a Cluster client's. They are safe for concurrent use.
type Scans interface {
	// NoteMapReader reports whether the first group's leader should be told of the host now.
	NoteMapReader(host string) (isNews bool)
	HasReadMap(host string) bool
	// Begin notes that a node has begun the scan with a signature, and returns a number for it that is not 0.
	Begin(signature, node string) (id uint32)
	// Continue is given the IDs of the primaries, with that of this node first.
	Continue(signature string, id uint32, primaries []string) ScanVerdict
}

// A ScanVerdict says how a scan that was noted goes on.
type ScanVerdict int64

// The verdicts.
const (
	// ScanAll has it cover the whole cluster.
	ScanAll ScanVerdict = iota
	// ScanNothing ends it, since the client gets all keys from another node.
	ScanNothing
	// ScanLater gives it another empty page, while the client may still be reaching the other primaries.
	ScanLater
)

var clusterScanCommands = []*Spec{{
	Name: "sluice.scans", Arity: -2, Summary: "Is how nodes match up the scans of a Cluster client.", subcommands: []*Spec{
		{Name: "sluice.scans|reader", Syntax: "host", Arity: 3, Flags: Admin | NoScript, run: inCluster(noteMapReader), Summary: "Notes a host that has read the slot map."},
		{Name: "sluice.scans|begin", Syntax: "host signature node", Arity: 5, Flags: Admin | NoScript, run: inCluster(beginScan), Summary: "Notes a scan, and returns its number or 0."},
		{Name: "sluice.scans|continue", Syntax: "signature number", Arity: 4, Flags: Admin | NoScript, run: inCluster(continueScan), Summary: "Says how a scan goes on."},
	},
}}

func noteMapReader(c *Context) error {
	c.Cluster.Scans().NoteMapReader(string(excerpt(c.args[2])))
	c.Reply.OK()
	return nil
}

func beginScan(c *Context) error {
	var id uint32
	if scans := c.Cluster.Scans(); scans.HasReadMap(string(excerpt(c.args[2]))) {
		id = scans.Begin(string(excerpt(c.args[3])), string(excerpt(c.args[4])))
	}
	c.Reply.Int(int64(id))
	return nil
}

func continueScan(c *Context) error {
	t := c.Cluster.Topology()
	primaries := []string{t.self().ID}
	for _, leader := range t.leaders() {
		if !leader.Self {
			primaries = append(primaries, leader.ID)
		}
	}
	id, _ := protocol.ParseInt(c.args[3]) // no scan has the number 0
	c.Reply.Int(int64(c.Cluster.Scans().Continue(string(c.args[2]), uint32(id), primaries)))
	return nil
}

// onFirstGroup returns a request that runs on the leader of the first group.
func (c *Context) onFirstGroup(call Call) Request {
	part := c.newPart(call)
	part.Part = c.Cluster.Layout().Groups[0].firstShard()
	return part
}

func (c *Context) newScanNote(subcommand string, args ...string) Request {
	call := newCall("sluice.scans", []byte(subcommand))
	call.Spec = call.Spec.findSubcommand(call.Args[1])
	for _, arg := range args {
		call.Args = append(call.Args, []byte(arg))
	}
	request := c.onFirstGroup(call)
	request.Profile.User = clusterUser
	return request
}

// readingMap returns the handler of a command that gives a client the slot map.
func readingMap(reply func(*Context, Topology)) func(*Context) error {
	return withTopology(func(c *Context, t Topology) {
		if host := c.Session.Host; host != "" && c.Cluster.Scans().NoteMapReader(host) && len(t.Groups()) > 1 {
			c.Cluster.Release([]Request{c.newScanNote("reader", host)})
		}
		reply(c, t)
	})
}

// scanSignature is the same for the scans that one client begins on several nodes.
func (c *Context) scanSignature() string {
	s := c.Session
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %d %q", s.Host, s.User.Name, s.Library, s.DB, c.args[2:])
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// spreadScan runs a scan that has yet to reach a shard. The cursor of one that has
// been noted holds only its number.
func spreadScan(c *Context) error {
	cursor, _, _, err := parseScan(c.args)
	if err != nil {
		return err
	}
	id, verdict := cursor.within, ScanAll
	if id == 0 {
		if id, err = c.noteScan(); id != 0 {
			verdict = ScanLater
		}
	} else {
		var answer int64
		answer, err = c.askFirstGroup(c.newScanNote("continue", c.scanSignature(), strconv.FormatUint(uint64(id), 10)))
		verdict = ScanVerdict(answer)
	}
	switch {
	case err != nil:
		return err
	case verdict == ScanLater:
		c.replyPage(scanCursor{within: id}, nil)
	case verdict == ScanNothing:
		c.replyPage(scanCursor{}, nil)
	default:
		return c.relay(c.onFirstGroup(c.spreading.Call))
	}
	return nil
}

// noteScan returns 0 unless the scan may be a Cluster client's.
func (c *Context) noteScan() (id uint32, err error) {
	host := c.Session.Host
	var notes []Request
	if c.Cluster.Scans().HasReadMap(host) {
		// The first group may have another leader than when the map was read.
		notes = append(notes, c.newScanNote("reader", host))
	}
	answer, err := c.askFirstGroup(append(notes, c.newScanNote("begin", host, c.scanSignature(), c.Cluster.Topology().self().ID))...)
	return uint32(answer), err
}

// askFirstGroup returns the number that the last of some notes is answered with.
func (c *Context) askFirstGroup(notes ...Request) (int64, error) {
	replies, err := c.gather(notes)
	if err != nil {
		return 0, err
	}
	return replies[len(replies)-1].Int(), nil
}
