package harness

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Crowd is many clients that act at once.
type Crowd []*Client

// NewCrowd connects count clients.
func NewCrowd(t testing.TB, address string, count int) Crowd {
	t.Helper()
	crowd := make(Crowd, count)
	for i := range crowd {
		crowd[i] = Dial(t, address)
	}
	return crowd
}

// Do has each client make a number of calls, one after another, and returns
// all replies. An error reply fails the test.
func (crowd Crowd) Do(calls int, command func(client, call int) []string) []Reply {
	t := crowd[0].t
	t.Helper()
	replies, failures := make([]Reply, len(crowd)*calls), make([]error, len(crowd))
	var running sync.WaitGroup
	for i, c := range crowd {
		running.Go(func() {
			for call := 0; call < calls && failures[i] == nil; call++ {
				failures[i] = c.TryWrite(Encode(command(i, call)...))
				if failures[i] == nil {
					replies[i*calls+call], failures[i] = c.TryReceive()
				}
			}
		})
	}
	running.Wait()
	for _, err := range failures {
		require.NoError(t, err)
	}
	if i := slices.IndexFunc(replies, func(r Reply) bool { return r.Kind == Error }); i >= 0 {
		t.Fatal(replies[i])
	}
	return replies
}

// ProveExactness has 500 connections ask for twice the limit of one key, under
// each algorithm. Every token must be handed out, and only once.
func ProveExactness(t *testing.T, address string) {
	const clients, calls, limit = 500, 4, 1000
	crowd := NewCrowd(t, address, clients)
	// The periods are so long that nothing refills during the test.
	for _, command := range []string{
		"RL.TAKE bucket 1000/366d",
		"RL.TAKE sliding sliding:1000/366d",
		"RL.TAKE fixed fixed:1000/366d",
		"RL.TAKE log log:1000/366d",
		"RL.TAKE leaky leaky:1000/366d",
		"RL.ACQUIRE slots 1000 86400000 HOLDER",
		"CL.THROTTLE cell 999 1 86400",
	} {
		allowed := int64(1)
		if strings.HasPrefix(command, "CL.THROTTLE") {
			allowed = 0 // its first field is "limited"
		}
		replies := crowd.Do(calls, func(client, call int) []string {
			return strings.Fields(strings.Replace(command, "HOLDER", strconv.Itoa(client*calls+call), 1))
		})
		var remainders []int64
		for _, reply := range replies {
			if reply.Items[0].Int == allowed {
				remainders = append(remainders, reply.Items[2].Int)
			}
		}
		assert.Equal(t, limit, len(remainders), "calls admitted by %s", command)
		slices.Sort(remainders)
		assert.Equal(t, limit, len(slices.Compact(remainders)), "distinct remainders of %s", command)
	}
}
