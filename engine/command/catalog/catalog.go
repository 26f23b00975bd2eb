// Package catalog puts all of Sluice's commands into one table.
package catalog

import (
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/node"
	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/engine/command/redis"
)

// Table has every command.
var Table = command.NewTable(ratelimit.Families, redis.Families, command.Families, node.Families)

// Prepare lets a context run every command. The context must not be copied afterwards.
func Prepare(c *command.Context) {
	c.Table = Table
	ratelimit.Prepare(c)
}
