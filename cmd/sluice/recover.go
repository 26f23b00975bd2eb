package main

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/raft"
)

type recoverCommand struct {
	Dir         string `required:"" placeholder:"DIR" help:"The folder of the node that is left. The node must be stopped."`
	PeerAddress string `placeholder:"ADDR" help:"Where peers will reach the node, if that changes."`
}

func (c *recoverCommand) Run() error {
	if c.PeerAddress != "" && !isReachable(c.PeerAddress) {
		return fmt.Errorf("--peer-address %q is not a HOST:PORT that other nodes can connect to", c.PeerAddress)
	}
	unix.Umask(0o077)
	recovery, err := raft.Recover(c.Dir, c.PeerAddress, slog.Default())
	if err != nil {
		return err
	}
	fmt.Printf("The node %s is now a cluster of one, with one group.\n\n", recovery.Self.Name)
	for _, kept := range recovery.Kept {
		fmt.Printf("Shards %d-%d keep %d keys. ", kept.First, kept.End-1, kept.Keys)
		if kept.LastChange.IsZero() {
			fmt.Println("This node had received no change to them, so any that the others acknowledged is lost.")
		} else {
			fmt.Printf("Changes that the others acknowledged after %s may be lost.\n", kept.LastChange.UTC().Format(time.RFC3339Nano))
		}
	}
	if len(recovery.Lost) > 0 {
		fmt.Printf("Of the %d shards, %v had no replica here. All their keys are lost.\n", recovery.Shards, recovery.Lost)
	}
	fmt.Println("A lost charge can be spent again. A call that got UNKNOWN may have been kept.")
	var names []string
	for _, member := range recovery.Others {
		names = append(names, member.Name)
	}
	if len(names) > 0 {
		fmt.Printf("\nThe former members (%s) are shut out: one that comes back stops for good once it reaches this cluster, or this cluster reaches it.", strings.Join(names, ", "))
	}
	fmt.Printf("\nStart the node as before. Then add nodes with empty folders and --join %s.\n", recovery.Self.Address)
	return nil
}
