package metrics

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Past maxDescriptors, which only a huge or ever-changing configuration reaches, new ones are counted together.
const maxDescriptors = 2000

var otherDescriptors = descriptorLabels{"(other)", "(other)"}

// Hits are those of one descriptor of Envoy, as envoyproxy/ratelimit sorts them.
type Hits struct{ Total, Within, Near, Over, Shadow int64 }

type descriptorLabels struct{ domain, descriptor string }

type hitCounts struct{ total, within, near, over, shadow atomic.Int64 }

// descriptorCounts collects the hits on the limits of Envoy's files. All of a descriptor's
// series appear with its first hit, so that a rate shows its first hit over the limit.
type descriptorCounts struct {
	mutex  sync.RWMutex
	counts map[descriptorLabels]*hitCounts
}

// CountHits takes the descriptor as its file gives it, and never with a request's values.
func (m *Metrics) CountHits(domain, descriptor string, hits Hits) {
	counts := m.descriptors.find(descriptorLabels{domain, descriptor})
	counts.total.Add(hits.Total)
	counts.within.Add(hits.Within)
	if hits.Near == 0 && hits.Over == 0 && hits.Shadow == 0 {
		return // most hits are far from their limit, and even adding 0 is slow
	}
	counts.near.Add(hits.Near)
	counts.over.Add(hits.Over)
	counts.shadow.Add(hits.Shadow)
}

func (d *descriptorCounts) find(labels descriptorLabels) *hitCounts {
	d.mutex.RLock()
	counts := d.counts[labels]
	if counts == nil {
		counts = d.counts[otherDescriptors] // which exists only once there is no room for more
	}
	d.mutex.RUnlock()
	if counts != nil {
		return counts
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.counts[labels] == nil && len(d.counts) >= maxDescriptors {
		labels = otherDescriptors
	}
	if d.counts[labels] == nil {
		d.counts[labels] = new(hitCounts)
	}
	return d.counts[labels]
}

func describeHits(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+"envoy_"+name+"_total", help, []string{"domain", "descriptor"}, nil)
}

var (
	totalHits  = describeHits("hits", "Hits on a limit of Envoy's files.")
	withinHits = describeHits("within_limit", "Hits of the descriptors that fitted their limit.")
	nearHits   = describeHits("near_limit", "Hits above 80% of their limit, and not over it.")
	overHits   = describeHits("over_limit", "Hits over their limit.")
	shadowHits = describeHits("shadow_mode", "Hits over a limit in shadow_mode.")
)

func (*descriptorCounts) Describe(chan<- *prometheus.Desc) {}

func (d *descriptorCounts) Collect(out chan<- prometheus.Metric) {
	d.mutex.RLock()
	all := maps.Clone(d.counts)
	d.mutex.RUnlock()
	for labels, counts := range all {
		send := func(description *prometheus.Desc, count *atomic.Int64) {
			scrape{out: out}.sendAs(description, prometheus.CounterValue, float64(count.Load()), labels.domain, labels.descriptor)
		}
		send(totalHits, &counts.total)
		send(withinHits, &counts.within)
		send(nearHits, &counts.near)
		send(overHits, &counts.over)
		send(shadowHits, &counts.shadow)
	}
}
