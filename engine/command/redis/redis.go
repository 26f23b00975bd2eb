// Package redis has Redis's commands for data: strings, counters, hashes, lists, sets
// and sorted sets, and the commands that delete, rename, expire and list keys of any kind.
//
// Replies and errors are Redis's word for word, because clients and scripts match on them.
package redis

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
)

// Families are the commands of this package.
var Families = []command.Family{
	{Name: "string", Specs: slices.Concat(stringCommands, counterCommands, boundedCounterCommands)},
	{Name: "hash", Specs: hashCommands},
	{Name: "sorted-set", Specs: slices.Concat(sortedSetCommands, rangeCommands)},
	{Name: "list", Specs: listCommands},
	{Name: "set", Specs: setCommands},
	{Name: "generic", Specs: slices.Concat(keyCommands, expiryCommands, scanCommands)},
	{Name: "cluster", Specs: clusterScanCommands},
	{Name: "server", Specs: databaseCommands},
}
