package command

import "fmt"

// order describes a subcommand of CLUSTER that changes the cluster, and so waits for other nodes.
func order(name, syntax string, arity int, spread func(*Context) error, summary string) *Spec {
	spec := &Spec{Name: "cluster|" + name, Syntax: syntax, Arity: arity, Flags: Admin | NoScript | alwaysSpread, spread: spread, Summary: summary}
	// A cluster comes here only for a call that was queued.
	spec.run = func(c *Context) error {
		if c.Cluster == nil {
			return noCluster(c)
		}
		return fmt.Errorf("ERR '%s' cannot be part of a transaction", spec.Name)
	}
	return spec
}

func removeNode(c *Context) error {
	if err := c.Cluster.RemoveNode(string(c.args[2])); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func splitGroup(c *Context) error {
	group, err := parseBounded("the group", c.args[2], 0, MaxShards-1)
	if err != nil {
		return err
	}
	added, err := c.Cluster.Split(int(group))
	if err == nil {
		c.Reply.Int(int64(added))
	}
	return err
}

func rebalance(c *Context) error {
	c.Cluster.Rebalance()
	c.Reply.OK()
	return nil
}
