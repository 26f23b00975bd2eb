//go:build long

package simulation

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	wrongHistory = "the history is not linearizable"
	noService    = "in vain until"
)

func TestPlantedFaultsAreCaught(t *testing.T) {
	for name, planted := range map[string]struct{ file, old, new, symptom string }{
		"a reply before the commit":    {"raft/replica/leadership.go", "l.replica.config.AckLeader && !resolved", "!resolved", wrongHistory},
		"an acknowledgement unsynced":  {"raft/group/receive.go", "	return t.store.Sync()\n", "	return nil\n", wrongHistory},
		"a deposed leader's leftovers": {"raft/replica/leadership.go", "return l.sending || len(l.records) > 0", "return false", wrongHistory},
		"a call that is sent twice":    {"server/cluster/peerconn.go", "	if m.sent {\n		m.fail()", "	if false {\n		m.fail()", wrongHistory},
		"no relay around a cut link":   {"raft/peers.go", "if len(found) == 0 {", "if len(found) >= 0 {", noService},
	} {
		t.Run(name, func(t *testing.T) {
			overlay, err := harness.Overlay(t.TempDir(), harness.Edit{File: planted.file, Old: planted.old, New: planted.new})
			require.NoError(t, err)
			program := filepath.Join(t.TempDir(), "simulation.test")
			output, err := exec.CommandContext(t.Context(), "go", "test", overlay, "-vet=off", "-c", "-o", program).CombinedOutput()
			require.NoError(t, err, "%s", output)

			// Most are caught in a few seeds. The rest make sure that chance never lets one through.
			const seedsPerRun, mostSeeds = 4, 400
			for first := 1; first <= mostSeeds; first += seedsPerRun {
				seeds := fmt.Sprint(first, "-", first+seedsPerRun-1)
				output, _ := exec.CommandContext(t.Context(), program, "-test.run=TestSchedules", "-seeds", seeds).CombinedOutput()
				if strings.Contains(string(output), planted.symptom) {
					t.Log("caught in the seeds", seeds)
					return
				}
			}
			t.Errorf("%d seeds did not catch it", mostSeeds)
		})
	}
}
