package redis

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

// A scan through any node covers the whole cluster, as a plain client expects. But redis-py's Cluster
// client scans every primary, and with several it would get each key from each. Its connections look
// like plain ones, so it has to show what it is by what it does:
//
//   - It begins the same scan on all primaries before it continues any. Each gets an empty first page.
//   - It continues them in turns, and never one while it waits for the answer to another.
//   - It repeats a call that gets TRYAGAIN, where a plain client raises the error.
//
// Once every scan has shown all that, one covers the cluster and the others end. After anything else
// each covers the cluster, which repeats keys but misses none. Other libraries scan each primary through
// a plain client of its own, so nothing can tell that those scans belong together.
//
// The leader of the first group keeps the notes, in memory.

var clusterScanCommands = []*command.Spec{{
	Name: "sluice.scans", Arity: -2, Summary: "Is how nodes match up the scans of a Cluster client.", Subcommands: []*command.Spec{
		{Name: "sluice.scans|begin", Syntax: "signature node", Arity: 4, Flags: command.Admin | command.NoScript, Run: command.InCluster(beginScan), Summary: "Notes a scan, and returns its number."},
		{Name: "sluice.scans|continue", Syntax: "signature number", Arity: 4, Flags: command.Admin | command.NoScript, Run: command.InCluster(continueScan), Summary: "Says how a scan goes on."},
	},
}}

var errScanRefused = errors.New("TRYAGAIN not executed: this host has begun the same SCAN on all primaries, as a Cluster client does; a plain client should scan again")

func beginScan(c *command.Context) error {
	c.Reply.Int(int64(c.Cluster.Scans().Begin(string(command.Excerpt(c.Args[2])), string(command.Excerpt(c.Args[3])))))
	return nil
}

func continueScan(c *command.Context) error {
	var primaries []string
	for _, leader := range c.Cluster.Topology().SlotLeaders() {
		primaries = append(primaries, leader.ID)
	}
	id, _ := protocol.ParseInt(c.Args[3]) // no scan has the number 0
	c.Reply.Int(int64(c.Cluster.Scans().Continue(string(c.Args[2]), uint32(id), primaries)))
	return nil
}

// spreadScan runs a scan that has yet to reach a shard. The cursor of one that has
// been noted holds only its number.
func spreadScan(c *command.Context) error {
	cursor, _, _, err := parseScan(c.Args)
	if err != nil {
		return err
	}
	id, verdict, err := judgeScan(c, cursor.Within)
	switch {
	case err != nil:
		return err
	case verdict == command.ScanRefuse:
		return errScanRefused
	case verdict == command.ScanLater:
		replyPage(c, command.ScanCursor{Within: id}, nil)
	case verdict == command.ScanNothing:
		replyPage(c, command.ScanCursor{}, nil)
	default:
		return c.Relay(c.OnFirstGroup(c.Spreading.Call))
	}
	return nil
}

// judgeScan returns how a scan goes on, and its number. A scan that has just begun has the number 0.
func judgeScan(c *command.Context, id uint32) (uint32, command.ScanVerdict, error) {
	// Frameworks add their own name to the library's.
	if !strings.HasPrefix(c.Session.Library, "redis-py") {
		return 0, command.ScanAll, nil
	}
	if id == 0 {
		noted, err := askFirstGroup(c, "begin", c.Cluster.Topology().Self().ID)
		return uint32(noted), command.ScanLater, err
	}
	for {
		answer, err := askFirstGroup(c, "continue", strconv.FormatUint(uint64(id), 10))
		if verdict := command.ScanVerdict(answer); verdict != command.ScanPause {
			return id, verdict, err
		}
		c.Cluster.Scans().Pause()
	}
}

// askFirstGroup sends a subcommand of SLUICE.SCANS about the present scan, and returns the number that
// it is answered with.
func askFirstGroup(c *command.Context, subcommand, argument string) (int64, error) {
	replies, err := c.Gather([]command.Request{c.NewScanNote(subcommand, scanSignature(c), argument)})
	if err != nil {
		return 0, err
	}
	return replies[0].Int(), nil
}

// scanSignature is the same for the scans that one client begins on several nodes.
func scanSignature(c *command.Context) string {
	s := c.Session
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %d %q", s.Host, s.User.Name, s.Library, s.DB, c.Args[2:])
	return fmt.Sprintf("%x", digest.Sum(nil))
}
