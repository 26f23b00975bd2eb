package node

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
)

// adminSubcommand returns the Spec of a subcommand of CLUSTER that changes the cluster. It runs as a
// spread handler, since it waits for other nodes.
func adminSubcommand(name, syntax string, arity int, spread func(*command.Context) error, summary string) *command.Spec {
	spec := &command.Spec{Name: "cluster|" + name, Syntax: syntax, Arity: arity, Flags: command.Admin | command.NoScript | command.AlwaysSpread, Spread: spread, Summary: summary}
	// A cluster comes here only for a call that was queued.
	spec.Run = func(c *command.Context) error {
		if c.Cluster == nil {
			return command.RefuseWithoutCluster(c)
		}
		return fmt.Errorf("ERR '%s' cannot be part of a transaction", spec.Name)
	}
	return spec
}

func removeNode(c *command.Context) error {
	if err := c.Cluster.RemoveNode(string(c.Args[2])); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func splitGroup(c *command.Context) error {
	group, err := command.ParseBounded("the group", c.Args[2], 0, command.MaxShards-1)
	if err != nil {
		return err
	}
	added, err := c.Cluster.Split(int(group))
	if err == nil {
		c.Reply.Int(int64(added))
	}
	return err
}

func rebalance(c *command.Context) error {
	c.Cluster.Rebalance()
	c.Reply.OK()
	return nil
}
