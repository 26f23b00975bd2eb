//go:build linux

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSubjectsAreComparedWithEveryBaseline(t *testing.T) {
	var r report
	r.addSpeed(speedCase{
		name:      "example",
		subjects:  []contender{{sluice, bucket}},
		baselines: []contender{{redis, increx}, {redis, luaBucket}},
		target:    speedTarget{ratio: 5},
	}, []speed{{perCPUSecond: 4000}, {perCPUSecond: 1000}, {perCPUSecond: 100}})

	assert.Contains(t, r.markdown(), "| 4.00 × INCREX, 40.00 × Lua bucket | 5 ×: **missed** |\n")
	assert.NotContains(t, r.markdown(), "Resident", "an empty table is left out")
}

func TestNoiseDoesNotCountAgainstTheMemoryTarget(t *testing.T) {
	target := memoryTarget{bytesPerKey: 64, pause: 5 * time.Millisecond}
	long := pause{longest: 6 * time.Millisecond}

	assert.Equal(t, "64 bytes: **missed**; 5 ms: met", target.describe(footprint{bytesPerKey: 65, steady: long}))
	assert.Equal(t, "64 bytes: met; 5 ms: **missed**", target.describe(footprint{bytesPerKey: 64, expiring: long}))
}

func TestTheFloorIsReportedAsAShare(t *testing.T) {
	var r report
	r.addSpeed(speedCase{
		subjects:  []contender{{sluice, bucket}},
		baselines: []contender{{redis, increx}, {floorServer, bucket}},
		target:    speedTarget{ratio: 5, share: 0.68},
	}, []speed{{perCPUSecond: 6000}, {perCPUSecond: 1000}, {perCPUSecond: 10000}})

	assert.Contains(t, r.markdown(), "| 6.00 × INCREX, 60% of the floor | 5 ×: met; 68% of the floor: **missed** |\n")
}
