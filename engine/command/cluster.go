package command

import "errors"

// A Cluster is a node's cluster, as commands see it. Only spread handlers may
// call the methods after Layout, which wait for other nodes.
type Cluster interface {
	Topology() Topology
	Scans() Scans
	// Release sends requests whose answers no one waits for.
	Release(requests []Request)
	Layout() *Layout

	// Run answers requests. Those for one group run in order.
	Run(requests []Request)
	RemoveNode(name string) error
	// Split returns the number of the new group.
	Split(group int) (int, error)
	// These go to all nodes that are up.
	Rebalance()
	ForgetEvaluatedScripts()
}

// Mode returns the kind of server that INFO and HELLO name. Some clients take
// "cluster" to mean that a call's keys must share a slot, and with one group they need not.
func Mode(cluster Cluster) string {
	if cluster == nil || len(cluster.Layout().Groups) == 1 {
		return "standalone"
	}
	return "cluster"
}

// RefuseWithoutCluster answers a cluster command on a lone node. Clients recognise a lone node by these words.
func RefuseWithoutCluster(*Context) error {
	return errors.New("ERR This instance has cluster support disabled")
}

// InCluster wraps a handler that needs a cluster.
func InCluster(run func(*Context) error) func(*Context) error {
	return func(c *Context) error {
		if c.Cluster == nil {
			return RefuseWithoutCluster(c)
		}
		return run(c)
	}
}

// Scans are a node's notes on the scans that may be a Cluster client's. They are safe for concurrent use.
type Scans interface {
	// Begin notes that a node has begun the scan with a signature, and returns a number for it that is not 0.
	Begin(signature, node string) (id uint32)
	// Continue is given the IDs of the primaries.
	Continue(signature string, id uint32, primaries []string) ScanVerdict
	// Pause waits as long as ScanPause calls for. Only a spread handler may call it.
	Pause()
}

// A ScanVerdict says how a scan that was noted goes on.
type ScanVerdict int64

// The verdicts.
const (
	// ScanAll has it cover the whole cluster.
	ScanAll ScanVerdict = iota
	// ScanNothing ends it, since the client gets all keys from another node.
	ScanNothing
	// ScanLater gives it another empty page, so that the client turns to the next primary.
	ScanLater
	// ScanPause holds its call for a moment, after which the node asks again.
	ScanPause
	// ScanRefuse answers TRYAGAIN, to see whether the client repeats the call.
	ScanRefuse
)

// OnFirstGroup returns a part that runs in the group of the first shard.
func (c *Context) OnFirstGroup(call Call) Request {
	part := c.NewPart(call)
	part.Part = c.Cluster.Layout().Groups[0].FirstShard()
	return part
}

// NewScanNote returns a call of SLUICE.SCANS for the first group's leader, which keeps the Scans of the whole cluster.
func (c *Context) NewScanNote(subcommand string, args ...string) Request {
	call := c.Table.NewCall("sluice.scans", []byte(subcommand))
	call.Spec = call.Spec.findSubcommand(call.Args[1])
	for _, arg := range args {
		call.Args = append(call.Args, []byte(arg))
	}
	request := c.OnFirstGroup(call)
	request.Profile.User = clusterUser
	return request
}
