package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/cluster"
	"github.com/sluicedb/sluice/server/reload"
	"github.com/sluicedb/sluice/shard"
)

const (
	secretVariable = "SLUICE_CLUSTER_SECRET"
	// A shard is never split, so the number of shards bounds the number of groups. Twelve divide
	// evenly among 2, 3, 4 or 6 groups.
	defaultClusterShards = 12
	defaultReplicas      = 3
	defaultSentinelName  = "mymaster"

	removalNotice = "this node has been removed from the cluster, and has stopped; to add it again, start it with an empty --dir"
)

// nodeFlags make the process a node of a cluster.
type nodeFlags struct {
	Node              string        `placeholder:"NAME" help:"This node's name in the cluster."`
	Peers             string        `xor:"entry" placeholder:"a=ADDR,b=ADDR,c=ADDR" help:"The founding nodes' peer addresses, the same on each. A node listens on its own."`
	Join              string        `xor:"entry" placeholder:"ADDR" help:"Peer address of any member of the cluster to join."`
	PeerListen        string        `placeholder:"ADDR" help:"Address to listen for peers on. With --peers, the default is this node's entry."`
	PeerAdvertise     string        `placeholder:"ADDR" help:"With --join, the address at which peers reach this node, if not that of --peer-listen."`
	Advertise         string        `placeholder:"ADDR" help:"RESP address that the slot map gives for this node, if not that of --listen."`
	SentinelName      string        `default:"${sentinel_name}" placeholder:"NAME" help:"Name under which Sentinel clients ask for the leader (default: ${default})."`
	Groups            int           `placeholder:"N" help:"Raft groups that a new cluster starts with (default: 1, or one for each founder if there are more founders than replicas)."`
	Replicas          int           `default:"${replicas}" placeholder:"N" help:"Copies of each group, fixed when the cluster is made (default: ${default})."`
	Ack               string        `default:"majority" enum:"majority,leader" placeholder:"majority|leader" help:"Reply once a majority has a change on disk, or at once, at the risk of losing the last 100 ms (default: ${default})."`
	ElectionTimeout   time.Duration `default:"300ms" placeholder:"TIME" help:"How long a leader may be silent before another is elected, from 200ms to 2s. Raise it for distant nodes or slow disks (default: ${default})."`
	ClusterSecretFile string        `placeholder:"FILE" help:"File with the secret that peers authenticate and encrypt with, or two lines during a rotation. Needed beyond loopback."`
}

var nodeName = regexp.MustCompile(`^[\w.-]{1,63}$`)

func (f *nodeFlags) inCluster() bool { return f.Node != "" }

func (f *nodeFlags) check(storage storageFlags) error {
	const maxReplicas = 7
	switch {
	case !f.inCluster() && *f != nodeFlags{SentinelName: defaultSentinelName, Replicas: defaultReplicas, Ack: "majority", ElectionTimeout: group.DefaultTimeout}:
		return errors.New("a node of a cluster needs --node NAME")
	case !f.inCluster():
	case !nodeName.MatchString(f.Node):
		return errors.New("--node takes up to 63 letters, digits, dots, dashes and underscores")
	case !nodeName.MatchString(f.SentinelName):
		return errors.New("--sentinel-name takes up to 63 letters, digits, dots, dashes and underscores")
	case f.Peers == "" && (f.Join == "" || f.PeerListen == ""):
		return errors.New("--node needs --peers to found a cluster, or --peer-listen and --join to join one")
	case f.Peers != "" && f.PeerAdvertise != "":
		return errors.New("with --peers a node is reached at its own entry, so --peer-advertise is not needed")
	case storage.Ephemeral || storage.SyncAlways:
		return errors.New("a node of a cluster always keeps its log on disk; --ephemeral and --sync-always are for a lone node, and --ack is for a cluster")
	case f.Groups < 0 || f.Groups > command.MaxShards:
		return fmt.Errorf("--groups must be from 1 to %d", command.MaxShards)
	case f.Replicas < 1 || f.Replicas > maxReplicas:
		return fmt.Errorf("--replicas must be from 1 to %d", maxReplicas)
	case f.ElectionTimeout < group.LeastTimeout || f.ElectionTimeout > group.MostTimeout:
		return fmt.Errorf("--election-timeout must be from %s to %s", group.LeastTimeout, group.MostTimeout)
	}
	return nil
}

func (f *nodeFlags) founders() (map[string]string, error) {
	entries, err := parseAddresses("--peers", f.Peers)
	if err != nil {
		return nil, err
	}
	founders := make(map[string]string)
	for _, entry := range entries {
		if founders[entry.name] != "" {
			return nil, fmt.Errorf("--peers names %q twice", entry.name)
		}
		founders[entry.name] = entry.address
	}
	if f.Peers != "" && founders[f.Node] == "" {
		return nil, fmt.Errorf("--peers has no entry for this node, %q; to add a node to a cluster, use --peer-listen and --join", f.Node)
	}
	return founders, nil
}

// shardsAndGroups returns the numbers of shards and groups of a new cluster. The argument shards is
// 0 if --shards is not given.
func (f *nodeFlags) shardsAndGroups(shards, founders int) (_, groups int, _ error) {
	// While every node holds every key, more groups would only split the same changes among more
	// commits.
	groups = cmp.Or(f.Groups, 1)
	if f.Groups == 0 && founders > f.Replicas {
		groups = min(founders, cmp.Or(shards, command.MaxShards))
	}
	switch {
	case shards == 0:
		shards = (defaultClusterShards + groups - 1) / groups * groups
	case groups > shards:
		return 0, 0, fmt.Errorf("--groups %d needs at least as many --shards", groups)
	}
	return shards, groups, nil
}

func (c *serveCommand) raftConfig(listening net.Addr, config server.Config) (raft.Config, error) {
	f := &c.Cluster
	founders, err := f.founders()
	if err != nil {
		return raft.Config{}, err
	}
	address := cmp.Or(founders[f.Node], f.PeerAdvertise, f.PeerListen)
	advertise := cmp.Or(f.Advertise, listening.String())
	if !isReachable(address) {
		return raft.Config{}, fmt.Errorf("%q is not a HOST:PORT that other nodes can connect to; give one in --peer-advertise", address)
	}
	if f.Advertise == "" && !isReachable(advertise) {
		// The node listens on all of its addresses, so clients are given the host at which its
		// peers reach it.
		host, _, _ := net.SplitHostPort(address)
		_, port, _ := net.SplitHostPort(advertise)
		advertise = net.JoinHostPort(host, port)
	}
	if !isReachable(advertise) {
		return raft.Config{}, fmt.Errorf("--advertise %q is not a HOST:PORT that clients can connect to", advertise)
	}
	shards, groups, err := f.shardsAndGroups(c.shards(), len(founders))
	if err != nil {
		return raft.Config{}, err
	}
	secrets, err := f.secrets(config.Reloads)
	return raft.Config{
		Dir: c.Storage.Dir, Name: f.Node, Address: address, Listen: f.PeerListen, Advertise: advertise, Secrets: secrets,
		Founders: founders, Shards: shards, Groups: groups, ExpectedShards: c.shards(), Replicas: f.Replicas, Join: f.Join,
		AckLeader: f.Ack == "leader", ElectionTimeout: f.ElectionTimeout,
		PolicyTotals: func() map[string]policy.Totals { return config.Policies.Policies().Totals() },
		PolicyDigest: config.Policies.Digest, Memory: config.KeyMemory, Log: config.Log,
	}, err
}

// secrets returns a function that gives the cluster secrets in use, or nil if there are none.
func (f *nodeFlags) secrets(reloads *reload.Set) (func() *peer.Secrets, error) {
	source := reload.Source[peer.Secrets]{Name: "cluster secrets"}
	secrets, err := watchCredentials(reloads, source, []string{f.ClusterSecretFile}, func(read fileReader) (*peer.Secrets, error) {
		texts, err := readPasswords(secretVariable, f.ClusterSecretFile, read)
		if len(texts) == 0 {
			return nil, err
		}
		return peer.NewSecrets(texts...)
	})
	if err != nil || secrets.Current() == nil {
		return nil, err
	}
	return secrets.Current, nil
}

// serveInCluster serves until ctx is done or the node is removed.
func (c *serveCommand) serveInCluster(ctx context.Context, listener net.Listener, config server.Config) (err error) {
	raftConfig, err := c.raftConfig(listener.Addr(), config)
	if err != nil {
		return err
	}
	config.Cluster, err = cluster.Start(ctx, raftConfig)
	switch {
	case errors.Is(err, peer.ErrNeedsSecret):
		return fmt.Errorf("%w: give all nodes the same one, in $%s or --cluster-secret-file", err, secretVariable)
	case errors.Is(err, raft.ErrRemoved):
		config.Log.Warn(removalNotice)
		return nil
	case errors.Is(err, context.Canceled):
		return nil
	case err != nil:
		return err
	}
	node := config.Cluster.Node()
	config.Shards, config.SentinelName = node.Shards(), c.Cluster.SentinelName
	defer func() { err = errors.Join(err, node.Close()) }()

	// Clients are served until the node has handed over all that it leads.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go shard.NoteNTP(serving, c.Storage.Dir)
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
			node.StepAside(serving)
		case <-node.Ended().Done():
		case <-serving.Done():
		}
	}()
	err = serve(serving, listener, config, slog.Int("shards", config.Shards.Len()), slog.String("node", node.ID()))
	if cause := context.Cause(node.Ended()); !errors.Is(cause, raft.ErrRemoved) {
		return errors.Join(err, cause)
	}
	config.Log.Warn(removalNotice)
	return err
}
