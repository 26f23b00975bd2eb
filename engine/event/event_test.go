package event

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func counts(b *Buffer) (all []int64) {
	for record := range Each(b.Records) {
		all = append(all, record.Count())
	}
	return all
}

func TestAnEventSurvivesItsRecord(t *testing.T) {
	e := Event{Granted, 1e12, 15, make([]byte, 300), "policy", "name", "user", []byte("1/s"), -1, true, []byte("{}")}
	assert.Equal(t, e, First(appendRecord(nil, &e)).Event())
}

func TestOnlyEqualDenialsInARowAreSummed(t *testing.T) {
	var b Buffer
	denial, other, grant := Event{Key: []byte("a")}, Event{Key: []byte("b")}, Event{Kind: Granted}
	for _, e := range []*Event{&denial, &denial, &other, &grant, &grant} {
		b.Add(e)
	}
	assert.Equal(t, []int64{2, 1, 1, 1}, counts(&b))
}

func TestRewindTakesBackACount(t *testing.T) {
	var b Buffer
	b.Add(&Event{})
	mark := b.Mark()
	b.Add(&Event{})
	b.ShedsDenials = true
	b.Add(&Event{})
	assert.EqualValues(t, 1, b.Dropped)
	b.Rewind(mark)
	assert.Zero(t, b.Dropped)
	assert.Equal(t, []int64{1}, counts(&b))
}

func TestAFullBufferCountsWhatItDrops(t *testing.T) {
	var b Buffer
	for range 100 {
		b.Add(&Event{Kind: Reset, Key: make([]byte, 64<<10)})
	}
	assert.Len(t, counts(&b), 64)
	assert.EqualValues(t, 36, b.Dropped)
}

func TestAThresholdIsCrossedByTheChargeThatReachesIt(t *testing.T) {
	assert.True(t, Crosses(80, 10, 7, 8))
	assert.False(t, Crosses(80, 10, 8, 9))
	assert.False(t, Crosses(80, 3, 1, 2))
	assert.True(t, Crosses(100, 1e15, 0, 1e18))
	assert.False(t, Crosses(100, 0, 0, 1))
}
