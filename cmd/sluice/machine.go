package main

import (
	"log/slog"
	"os"
	"runtime"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/memory"
)

// machineMemory returns the memory of the machine, or the cgroup's limit if that is lower. It
// returns 0 if the amount is not known.
func machineMemory() uint64 {
	available, _ := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil {
		available = min(available, limit)
	}
	return available
}

// serveDefaults returns the values that the flags' tags refer to. If the machine's memory is not
// known, the sizes are 0, and Validate asks the user for them.
func serveDefaults() kong.Vars {
	const maxDefaultClientMemory = 1 << 30
	available := machineMemory()
	return kong.Vars{
		"cluster_shards":    strconv.Itoa(defaultClusterShards),
		"replicas":          strconv.Itoa(defaultReplicas),
		"sentinel_name":     defaultSentinelName,
		"max_memory":        byteSize(available / 2).String(),
		"max_client_memory": byteSize(min(available/8, maxDefaultClientMemory)).String(),
	}
}

// setUpMemory keeps Go's heap within the machine's memory, unless the operator has set GOMEMLIMIT.
func (c *serveCommand) setUpMemory(log *slog.Logger) {
	available := byteSize(machineMemory())
	if available == 0 {
		return
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		memory.Confine(int64(available))
	}
	if c.MaxMemory > available-c.MaxClientMemory {
		log.Warn("--max-memory and --max-client-memory come to more than this machine or cgroup has, so the node may be killed before it refuses a key",
			"available", available)
	}
}

// setUpScheduler sets GOMAXPROCS, and returns the number of event loops. A loop occupies one of the
// scheduler's processors whether it is busy or not, so the other goroutines need spare ones.
func (c *serveCommand) setUpScheduler() (loops int) {
	cores := runtime.GOMAXPROCS(0)
	if !c.Cluster.inCluster() {
		runtime.GOMAXPROCS(cores + 1)
		return cores
	}
	// Replication needs cores of its own, and processors for the threads that wait for the disk.
	// Fewer loops also make fuller batches.
	runtime.GOMAXPROCS(cores + 2)
	return (cores + 1) / 2
}

// clientLimit returns --max-clients, or fewer if they would take the file
// descriptors that the journal and the peers need.
func (c *serveCommand) clientLimit(loops int, log *slog.Logger) int {
	var files unix.Rlimit // Go has already raised it as far as it goes
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return c.MaxClients
	}
	const ownFiles, filesPerLoop, clusterFiles = 64, 4, 512
	reserved := uint64(ownFiles + filesPerLoop*loops)
	if c.Cluster.inCluster() {
		reserved += clusterFiles
	}
	ports := uint64(1)
	for _, address := range []string{c.Web.HTTP, c.Envoy.GRPC} {
		if address != "" {
			ports++
		}
	}
	most := (files.Cur - min(reserved, files.Cur*3/4)) / ports
	if most >= uint64(c.MaxClients) {
		return c.MaxClients
	}
	log.Warn("lowering --max-clients to fit the limit on open files; raise that with ulimit -n or LimitNOFILE",
		"max_clients", most, "open_files", files.Cur, "needed", reserved+ports*uint64(c.MaxClients))
	return int(most)
}
