// Package faults holds a cluster of real processes to its promises, while its
// nodes crash, freeze, lose their disks and are cut off from each other.
//
// A long run of the histories, with a seed of its own:
//
//	go test ./test/faults -run TestHistories -timeout 0 -v -rounds 20 -seed 0
//
// The soak, which looks for leaks and losses under a mixed load:
//
//	go test ./test/faults -run Soak -timeout 0 -v -soak 30m
package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicedb/sluice/test/harness"
)

// These take effect only in the binary that this package builds.
const (
	// skewFile, in a node's working folder, holds a duration that is added to its wall clock.
	skewFile = "clock-skew"
	// With this in its environment, a node takes a snapshot every hundred entries or so.
	oftenSnapshots = "FAULT_OFTEN_SNAPSHOTS=1"
	// With this, it is broken: it replies before the commit.
	earlyReplies = "FAULT_EARLY_REPLIES=1"
)

// rigging is laid over the sources for the build, so none of it is in Sluice itself.
var rigging = []struct{ file, old, new, addition string }{
	{"shard/clock.go", "time.Duration(w().UnixNano())", "time.Duration(w().UnixNano())+skew()", `
		func skew() time.Duration {
			text, _ := os.ReadFile("` + skewFile + `")
			skew, _ := time.ParseDuration(string(text))
			return skew
		}`},
	{"raft/store/checkpoint.go", "frame.SnapshotDue(", "oftenSnapshots && half > 32<<10 || frame.SnapshotDue(", switchOn("oftenSnapshots", oftenSnapshots)},
	{"raft/replica/leadership.go", "l.replica.config.AckLeader", "(l.replica.config.AckLeader || earlyReplies)", switchOn("earlyReplies", earlyReplies)},
}

func switchOn(variable, setting string) string {
	name, value, _ := strings.Cut(setting, "=")
	return fmt.Sprintf("var %s = os.Getenv(%q) == %q", variable, name, value)
}

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "sluice-overlay-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	if err := rigBuilds(folder); err != nil {
		panic(err)
	}
	// The tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

func rigBuilds(folder string) error {
	replaced := make(map[string]string)
	for i, rig := range rigging {
		path, err := filepath.Abs(filepath.Join("..", "..", rig.file))
		if err != nil {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if !strings.Contains(string(source), rig.old) {
			return fmt.Errorf("%s no longer has %q; mend the rigging", rig.file, rig.old)
		}
		rigged := strings.NewReplacer(rig.old, rig.new, "import (", `import ("os";`).Replace(string(source)) + rig.addition
		replaced[path] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		if err := os.WriteFile(replaced[path], []byte(rigged), 0o600); err != nil {
			return err
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	if err != nil {
		return err
	}
	path := filepath.Join(folder, "overlay.json")
	if err := os.WriteFile(path, overlay, 0o600); err != nil {
		return err
	}
	return os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+path)
}
