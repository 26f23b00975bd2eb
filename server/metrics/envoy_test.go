package metrics

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDescriptorsPastTheBoundAreCountedTogether(t *testing.T) {
	m := New()
	for i := range maxDescriptors + 50 {
		m.CountHits("edge", strconv.Itoa(i), Hits{Total: 1})
	}
	m.CountHits("edge", "0", Hits{Total: 1})
	assert.Len(t, m.descriptors.counts, maxDescriptors+1)
	assert.EqualValues(t, 50, m.descriptors.counts[otherDescriptors].total.Load())
	assert.EqualValues(t, 2, m.descriptors.counts[descriptorLabels{"edge", "0"}].total.Load())
}
