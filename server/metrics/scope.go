package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/sluicedb/sluice/engine/access"
)

// within leaves out the series of the policies and of Envoy's domains that a scope lacks.
func within(scope *access.Scope, all prometheus.Gatherer) prometheus.Gatherer {
	isForeign := func(label *dto.LabelPair) bool {
		switch label.GetName() {
		case "policy":
			return !scope.HasPolicy([]byte(label.GetValue()))
		case "domain":
			// This is how the keys of a domain's limits start.
			return !scope.HasKey([]byte("envoy:" + label.GetValue() + "|"))
		}
		return false
	}
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := all.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool { return slices.ContainsFunc(series.GetLabel(), isForeign) })
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.GetMetric()) == 0 }), err
	})
}
