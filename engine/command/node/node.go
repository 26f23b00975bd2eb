// Package node has the commands about a connection, a node or its cluster, such as
// HELLO, CLIENT, INFO, CLUSTER and SENTINEL, and those for pub/sub and backups.
package node

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
)

// Families are the commands of this package.
var Families = []command.Family{
	{Name: "pubsub", Specs: pubSubCommands},
	{Name: "connection", Specs: slices.Concat(connectionCommands, clientCommands)},
	{Name: "cluster", Specs: slices.Concat(clusterCommands, sentinelCommands)},
	{Name: "server", Specs: slices.Concat(serverCommands, transferCommands)},
}
