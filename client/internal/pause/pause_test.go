package pause

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAPauseEndsWithItsDelayOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.True(t, Fits(t.Context(), time.Hour), "no deadline")
		assert.True(t, Fits(ctx, time.Second))
		assert.False(t, Fits(ctx, time.Minute))

		assert.NoError(t, For(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(start))
		assert.ErrorIs(t, For(ctx, time.Hour), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(start))
		assert.NoError(t, For(ctx, 0), "nothing to wait for")
	})
}
