package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/command"
)

// In a story, "a1" begins the scan 1 on node a, "a1=all" continues it and expects
// that verdict, and a duration passes. The nodes a, b and c are primaries.
func TestScansEndOnlyWhenAnotherCoversTheCluster(t *testing.T) {
	verdicts := map[string]command.ScanVerdict{"all": command.ScanAll, "nothing": command.ScanNothing, "later": command.ScanLater}
	for name, story := range map[string]string{
		"a Cluster client":                  "b1 a1 c1 b1=nothing 1h a1=all c1=nothing",
		"one that scans concurrently":       "b1 b1=later a1 a1=later c1 b1=nothing a1=all c1=nothing",
		"a plain client":                    "b1 b1=later 50ms b1=all",
		"one node after the other":          "a1 50ms a1=all b1 50ms b1=all c1 50ms c1=all",
		"a plain client that comes later":   "a1 b1 c1 a1=all b1=nothing c1=nothing b2 50ms b2=all",
		"a plain client that comes between": "a1 b2 c1 b1 b2=all a1=all c1=all 50ms b1=all",
		"a plain client on another node":    "a1 d2 b1 c1 d2=all b1=nothing",
		"two clients that are mixed up":     "a1 b2 c2 a1=all b2=nothing c2=nothing b1 c1 a2 b1=nothing c1=nothing a2=all",
		"scans that were abandoned":         "a1 c1 3s b2 50ms b2=all",
		"a scan that another leader noted":  "a1 c1 b9=all",
	} {
		now, ids := time.Now(), make(map[string]uint32)
		s := newScans(func() time.Time { return now })
		for step := range strings.FieldsSeq(story) {
			scan, verdict, continues := strings.Cut(step, "=")
			if pause, err := time.ParseDuration(step); err == nil {
				now = now.Add(pause)
			} else if continues {
				assert.Equal(t, verdicts[verdict], s.Continue("signature", ids[scan], []string{"a", "b", "c"}), "%s: %s", name, step)
			} else {
				ids[scan] = s.Begin("signature", scan[:1])
			}
		}
	}
}
