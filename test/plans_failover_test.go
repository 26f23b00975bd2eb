package test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/test/harness"
)

const (
	streamCount = 500
	// Each stream costs from 1 to its estimate, so the budget has room for about 4,000.
	streamBudget, streamEstimate = 200_000, 100
)

// A meter runs streams on one budget, and keeps its own account of them.
type meter struct {
	t      *testing.T
	sluice *client.Client
	// held is never more than the server has charged: it rises after a reservation, and falls before a settlement.
	held, settled, streams atomic.Int64
	// The first streams stay open until the leader is killed.
	opened sync.WaitGroup
	resume chan struct{}
}

func TestABudgetIsExactFor500StreamsThroughFailovers(t *testing.T) {
	t.Parallel()
	policies := fileWith(t, fmt.Sprintf(`policies:
  key: {limits: {spent: {rule: "0/s,burst=1000000", unit: cents}, streams: {concurrent: 1}}}
  org: {limits: {budget: {rule: "0/s,burst=%d", unit: cents}, streams: {concurrent: %d}}}`, streamBudget, streamCount))
	for _, groups := range []int{1, 3} {
		t.Run(fmt.Sprint(groups, " groups"), func(t *testing.T) {
			t.Parallel()
			meterThroughFailovers(t, steadyCluster(t, "--policies", policies, fmt.Sprint("--groups=", groups)), harness.KeyOn(0, groups, "org"))
		})
	}
}

func meterThroughFailovers(t *testing.T, c *harness.Cluster, org string) {
	sluice, err := client.New(client.Options{Addresses: c.Addresses(), Timeout: 2 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer sluice.Close()
	m := meter{t: t, sluice: sluice, resume: make(chan struct{})}
	var streams sync.WaitGroup
	m.opened.Add(streamCount)
	for i := range streamCount {
		streams.Go(func() { m.run(fmt.Sprint("key:", i), org) })
	}

	// The first leader dies with every ticket open, and the second with calls in flight.
	m.opened.Wait()
	first := c.Leader(0)
	first.Kill()
	first.Start()
	second := c.Leader(0)
	close(m.resume)
	harness.Eventually(t, "streams are being settled", func() bool { return m.streams.Load() > streamCount })
	second.Kill()
	streams.Wait()

	admin := c.Leader(0).Dial(t)
	assert.Equal(t, fmt.Sprintf("default budget=%d streams=0", m.settled.Load()), usageOf(admin, org, "org"))
	assert.Greater(t, m.settled.Load(), int64(streamBudget-streamCount*streamEstimate))
	var byKeys int64
	for i := range streamCount {
		byKeys += admin.Do("RL.POLICY", "USAGE", fmt.Sprint("key:", i), "key").Field("limits").Items[0].Field("used").Int
	}
	assert.Equal(t, m.settled.Load(), byKeys)
}

// run opens one stream after another, until the budget denies.
func (m *meter) run(key, org string) {
	subjects := []client.Subject{
		{Key: key, Policy: client.Policy{Name: "key", OnFailure: client.FailClosed}},
		{Key: org, Policy: client.Policy{Name: "org", OnFailure: client.FailClosed}},
	}
	for turn := 0; ; turn++ {
		var r client.Reservation
		m.retry(func() (err error) {
			r, err = m.sluice.Reserve(m.t.Context(), subjects, client.Unit("cents", streamEstimate), client.ID(fmt.Sprint(key, "/", turn)))
			return errors.Join(err, r.Outage)
		})
		if turn == 0 {
			m.opened.Done()
		}
		if !r.Allowed {
			assert.Equal(m.t, "budget", r.DeniedBy.Name)
			return
		}
		assert.LessOrEqual(m.t, m.held.Add(streamEstimate), int64(streamBudget), "a reservation has passed the budget")
		<-m.resume
		cost := 1 + rand.Int64N(streamEstimate)
		m.held.Add(cost - streamEstimate)
		m.retry(func() error {
			_, err := m.sluice.Settle(m.t.Context(), r.Ticket, client.Unit("cents", cost))
			return err
		})
		m.settled.Add(cost)
		m.streams.Add(1)
	}
}

// retry repeats a call for as long as Sluice is unavailable.
func (m *meter) retry(call func() error) {
	err := call()
	for deadline := time.Now().Add(harness.Patience); errors.Is(err, client.ErrUnavailable) && time.Now().Before(deadline); err = call() {
		time.Sleep(100 * time.Millisecond)
	}
	assert.NoError(m.t, err)
}
