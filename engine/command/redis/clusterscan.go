package redis

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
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

var clusterScanCommands = []*command.Spec{{
	Name: "sluice.scans", Arity: -2, Summary: "Is how nodes match up the scans of a Cluster client.", Subcommands: []*command.Spec{
		{Name: "sluice.scans|reader", Syntax: "host", Arity: 3, Flags: command.Admin | command.NoScript, Run: command.InCluster(noteMapReader), Summary: "Notes a host that has read the slot map."},
		{Name: "sluice.scans|begin", Syntax: "host signature node", Arity: 5, Flags: command.Admin | command.NoScript, Run: command.InCluster(beginScan), Summary: "Notes a scan, and returns its number or 0."},
		{Name: "sluice.scans|continue", Syntax: "signature number", Arity: 4, Flags: command.Admin | command.NoScript, Run: command.InCluster(continueScan), Summary: "Says how a scan goes on."},
	},
}}

func noteMapReader(c *command.Context) error {
	c.Cluster.Scans().NoteMapReader(string(command.Excerpt(c.Args[2])))
	c.Reply.OK()
	return nil
}

func beginScan(c *command.Context) error {
	var id uint32
	if scans := c.Cluster.Scans(); scans.HasReadMap(string(command.Excerpt(c.Args[2]))) {
		id = scans.Begin(string(command.Excerpt(c.Args[3])), string(command.Excerpt(c.Args[4])))
	}
	c.Reply.Int(int64(id))
	return nil
}

func continueScan(c *command.Context) error {
	t := c.Cluster.Topology()
	primaries := []string{t.Self().ID}
	for _, leader := range t.SlotLeaders() {
		if !leader.Self {
			primaries = append(primaries, leader.ID)
		}
	}
	id, _ := protocol.ParseInt(c.Args[3]) // no scan has the number 0
	c.Reply.Int(int64(c.Cluster.Scans().Continue(string(c.Args[2]), uint32(id), primaries)))
	return nil
}

// scanSignature is the same for the scans that one client begins on several nodes.
func scanSignature(c *command.Context) string {
	s := c.Session
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %d %q", s.Host, s.User.Name, s.Library, s.DB, c.Args[2:])
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// spreadScan runs a scan that has yet to reach a shard. The cursor of one that has
// been noted holds only its number.
func spreadScan(c *command.Context) error {
	cursor, _, _, err := parseScan(c.Args)
	if err != nil {
		return err
	}
	id, verdict := cursor.Within, command.ScanAll
	if id == 0 {
		if id, err = noteScan(c); id != 0 {
			verdict = command.ScanLater
		}
	} else {
		var answer int64
		answer, err = askFirstGroup(c, c.NewScanNote("continue", scanSignature(c), strconv.FormatUint(uint64(id), 10)))
		verdict = command.ScanVerdict(answer)
	}
	switch {
	case err != nil:
		return err
	case verdict == command.ScanLater:
		replyPage(c, command.ScanCursor{Within: id}, nil)
	case verdict == command.ScanNothing:
		replyPage(c, command.ScanCursor{}, nil)
	default:
		return c.Relay(c.OnFirstGroup(c.Spreading.Call))
	}
	return nil
}

// noteScan returns 0 unless the scan may be a Cluster client's.
func noteScan(c *command.Context) (id uint32, err error) {
	host := c.Session.Host
	var notes []command.Request
	if c.Cluster.Scans().HasReadMap(host) {
		// The first group may have another leader than when the map was read.
		notes = append(notes, c.NewScanNote("reader", host))
	}
	answer, err := askFirstGroup(c, append(notes, c.NewScanNote("begin", host, scanSignature(c), c.Cluster.Topology().Self().ID))...)
	return uint32(answer), err
}

// askFirstGroup returns the number that the last of some notes is answered with.
func askFirstGroup(c *command.Context, notes ...command.Request) (int64, error) {
	replies, err := c.Gather(notes)
	if err != nil {
		return 0, err
	}
	return replies[len(replies)-1].Int(), nil
}
