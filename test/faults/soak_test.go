package faults

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

var soakTime = flag.Duration("soak", 0, "how long the soak lasts; without it there is none")

const (
	// The calm between two faults is long enough for the leaders to spread again.
	calm           = 10 * time.Second
	sampleInterval = time.Second
	// The logs take this long to go through their snapshots a few times.
	shortestLevelling = 30 * time.Minute
)

// fatalFaults end a process, which would hide its leaks. So they spare the node that is measured.
var fatalFaults = []fault{
	kill,
	{"restart", func(_ nemesis, victim *harness.Node) {
		victim.Stop()
		victim.Start()
	}},
	{"stay down", func(_ nemesis, victim *harness.Node) {
		victim.Kill()
		time.Sleep(calm)
		victim.Start()
	}},
	{"replace the disk", func(n nemesis, victim *harness.Node) {
		n.wipe(victim)
		victim.Start()
	}},
}

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak")
	}
	// A node keeps IDs for an hour, up to a share of its memory. With little memory it gets to that share in minutes.
	seed, c, web := chooseSeed(t), planCluster(t, "--max-memory=128MiB"), harness.LastingAddress(t)
	survivor := c.Nodes[0]
	survivor.Options.Args = append(survivor.Options.Args, "--http", web)
	for _, n := range c.Nodes {
		n.Options.Dir = t.TempDir() // on a real disk
	}
	c.Start()
	load := c.startMixedLoad(seed)

	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	gauges := gaugesOf(survivor)
	watching.Go(func() { watch(ctx, t, "http://"+web+"/metrics", gauges) })

	n, struck := nemesis{cluster: c, Rand: rand.New(rand.NewPCG(seed, 0))}, 0
	faults := slices.Concat(fatalFaults, networkFaults, []fault{pause})
	for order := []int(nil); ctx.Err() == nil && !t.Failed(); order, struck = order[1:], struck+1 {
		if len(order) == 0 {
			order = n.Perm(len(faults))
		}
		f, victim := faults[order[0]], n.anyOf(c.Nodes)
		if order[0] < len(fatalFaults) {
			victim = n.anyOf(c.others(survivor))
		}
		t.Logf("%s: %s (%s)", time.Now().Format(time.TimeOnly), f.name, victim.Name)
		f.strike(n, victim)
		c.awaitWhole()
		time.Sleep(calm)
		require.Len(t, c.Running(), len(c.Nodes), "a node has exited by itself")
	}
	stop()
	watching.Wait()
	t.Logf("%d faults; %s", struck, load.finish())
	whole := !t.Failed() && *soakTime >= shortestLevelling
	for _, g := range gauges {
		g.checkLevelled(t, whole)
	}
}

// A gauge is something that must level off.
type gauge struct {
	name string
	read func(metrics string) float64
	// growth is the share by which it may rise from the middle third of the run to the last.
	growth  float64
	samples []float64
}

func gaugesOf(n *harness.Node) []*gauge {
	const mebibyte = 1 << 20
	metric := func(name string, unit float64) func(string) float64 {
		line := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`)
		return func(metrics string) float64 {
			value, _ := strconv.ParseFloat(line.ReplaceAllString(line.FindString(metrics), "$1"), 64)
			return value / unit
		}
	}
	return []*gauge{
		{name: "resident MiB", read: metric("process_resident_memory_bytes", mebibyte), growth: 0.15},
		{name: "heap MiB", read: metric("go_memstats_heap_alloc_bytes", mebibyte), growth: 0.15},
		{name: "goroutines", read: metric("go_goroutines", 1), growth: 0.1},
		{name: "open files", read: metric("process_open_fds", 1), growth: 0.1},
		{name: "disk MiB", read: func(string) float64 { return float64(folderSize(dataOf(n))) / mebibyte }, growth: 0.15},
	}
}

func watch(ctx context.Context, t *testing.T, url string, gauges []*gauge) {
	for ; ctx.Err() == nil; time.Sleep(sampleInterval) {
		if metrics, err := scrape(ctx, url); ctx.Err() == nil && assert.NoError(t, err) {
			for _, g := range gauges {
				g.samples = append(g.samples, g.read(metrics))
			}
		}
	}
}

func scrape(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// means cuts the run into equal parts, and returns the mean of each.
func (g *gauge) means(parts int) []float64 {
	means := make([]float64, parts)
	for i := range means {
		part := g.samples[i*len(g.samples)/parts : (i+1)*len(g.samples)/parts]
		for _, sample := range part {
			means[i] += sample / float64(len(part))
		}
	}
	return means
}

func (g *gauge) checkLevelled(t *testing.T, mustLevel bool) {
	require.NotEmpty(t, g.samples)
	assert.Positive(t, slices.Min(g.samples), "%s could not be read", g.name)
	curve := fmt.Sprintf("%s, by sixths of the run: %.0f, and at most %.0f", g.name, g.means(6), slices.Max(g.samples))
	t.Log(curve)
	if thirds := g.means(3); mustLevel {
		assert.Less(t, thirds[2], thirds[1]*(1+g.growth), curve)
	}
}
