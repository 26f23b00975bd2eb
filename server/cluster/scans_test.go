package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/command"
)

// In a story, "a1" begins the scan 1 on node a, "a1=all" continues it and expects that verdict, and
// a duration passes. The nodes a, b and c are primaries.
func TestScansEndOnlyWhenTheirOwnClientCoversTheCluster(t *testing.T) {
	verdicts := map[string]command.ScanVerdict{
		"all": command.ScanAll, "nothing": command.ScanNothing, "later": command.ScanLater, "pause": command.ScanPause, "refuse": command.ScanRefuse,
	}
	const turns = " b1=pause,refuse,later a1=refuse,later c1=refuse,later "
	for name, story := range map[string]string{
		"a Cluster client":                  "b1 a1 c1" + turns + "b1=nothing 1h a1=nothing c1=all",
		"a plain client":                    "b1 b1=all",
		"one node after the other":          "a1 a1=all b1 b1=all c1 c1=all",
		"plain clients at once":             "a1 b2 c3 a1=pause b2=all a1=all c3=all",
		"plain clients that are slow":       "a1 b2 c3 a1=pause,refuse b2=all c3=all",
		"one that repeats a refused call":   "a1 b2 c3 a1=pause,refuse,later,all b2=all c3=all",
		"two that repeat a refused call":    "a1 b2 c3 a1=pause,refuse,later b2=refuse,later a1=all b2=all c3=all",
		"one that does not repeat it":       "a1 b2 c3 a1=pause,refuse,later b2=refuse,later c3=refuse a1=all b2=all",
		"a plain client that comes later":   "a1 b1 c1" + turns + "b1=nothing b2 b2=all a1=all c1=all",
		"a plain client that comes between": "a1 b2 c1 b1 b2=all a1=all c1=all b1=all",
		"a plain client on another node":    "a1 d2 b1 c1 d2=all" + turns + "b1=nothing",
		"two Cluster clients at once":       "a1 b2 c2 b1 c1 a2 a1=all b2=all b1=pause c2=all a2=all b1=all c1=all",
		"scans that were abandoned":         "a1 c1 3s b2 b2=all",
		"a scan that another leader noted":  "a1 c1 b9=all",
	} {
		now, ids := time.Now(), make(map[string]uint32)
		s := newScans(func() time.Time { return now })
		for step := range strings.FieldsSeq(story) {
			scan, expected, continues := strings.Cut(step, "=")
			if pause, err := time.ParseDuration(step); err == nil {
				now = now.Add(pause)
			} else if continues {
				for verdict := range strings.SplitSeq(expected, ",") {
					assert.Equal(t, verdicts[verdict], s.Continue("signature", ids[scan], []string{"a", "b", "c"}), "%s: %s", name, step)
				}
			} else {
				ids[scan] = s.Begin("signature", scan[:1])
			}
		}
	}
}
