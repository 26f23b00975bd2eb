package console

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABlockThatChangesNothingSaysSo(t *testing.T) {
	for _, c := range []struct {
		before, ordered int64
		futile          bool
	}{{0, 0, true}, {5, 0, false}, {0, 5, false}, {9, 5, true}, {-1, 5, true}, {5, -1, false}} {
		assert.Equal(t, c.futile, keyState{BlockedMillis: c.before}.blockReceipt(c.ordered).Futile, c)
	}
}

func TestOnlyAPlainResetGoesUnasked(t *testing.T) {
	assert.Empty(t, keyState{Type: "limiter", Limiter: new(limiterState)}.resetQuestion())
	assert.Empty(t, keyState{Type: "none"}.resetQuestion())
	assert.Contains(t, keyState{Subject: new(subjectState), BlockedMillis: 1}.resetQuestion(), "lifts the block")
	assert.Contains(t, keyState{Holders: new(holdersState)}.resetQuestion(), "frees the slots")
	assert.Contains(t, keyState{Type: "hash"}.resetQuestion(), "type hash")
}
