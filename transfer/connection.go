package transfer

import (
	"context"
	"strconv"

	"github.com/redis/rueidis"
)

// A connection is one dedicated connection to a server. An ordinary client would quietly replace a
// broken one, and so lose the selected database or the backup that is under way.
type connection struct{ client rueidis.DedicatedClient }

func newConnection(client rueidis.Client) connection {
	dedicated, _ := client.Dedicate()
	return connection{dedicated}
}

func (c connection) close() { c.client.Close() }

func (c connection) command(args ...string) rueidis.Completed {
	return c.client.B().Arbitrary(args...).Build()
}

func (c connection) do(ctx context.Context, args ...string) rueidis.RedisResult {
	return c.client.Do(ctx, c.command(args...))
}

func decimal[Integer int | int64 | uint8](number Integer) string {
	return strconv.FormatInt(int64(number), 10)
}
