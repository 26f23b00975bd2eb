package wakeup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPendingWakeUpsMergeIntoOne(t *testing.T) {
	signal := NewSignal()
	require.Empty(t, signal)
	signal.Send()
	signal.Send()
	require.Len(t, signal, 1)

	<-signal
	signal.Send()
	require.Len(t, signal, 1, "a wake-up that is sent after the last was received is kept")
}
