// Package faults checks that a cluster of real processes keeps its guarantees while its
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
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluicedb/sluice/test/harness"
)

// These take effect only in the binary that this package builds.
const (
	// skewFile, in a node's working folder, holds a duration that is added to its wall clock.
	skewFile = "clock-skew"
	// diskFile, in the same folder, names what is wrong with the disk of a node that has faultyDisk in its environment.
	diskFile   = "disk-fault"
	faultyDisk = "FAULT_DISK=1"
	// With this in its environment, a node takes a snapshot every hundred entries or so.
	oftenSnapshots = "FAULT_OFTEN_SNAPSHOTS=1"
	// With this, a node is broken on purpose: it replies before the commit.
	earlyReplies = "FAULT_EARLY_REPLIES=1"
)

// The faults that diskFile can name.
const (
	writesHang          = "writes hang"
	syncsHang           = "syncs hang"
	syncsFail           = "syncs fail"
	syncsAreInterrupted = "syncs are interrupted"
)

// faultHooks are edits to the sources for this package's build, so that Sluice itself has no such hooks.
var faultHooks = []harness.Edit{
	{File: "shard/clock.go", Old: "time.Duration(w().UnixNano())", New: "time.Duration(w().UnixNano())+skew()", Addition: `
		func skew() time.Duration {
			text, _ := os.ReadFile("` + skewFile + `")
			skew, _ := time.ParseDuration(string(text))
			return skew
		}`},
	{
		File: "raft/store/checkpoint.go", Old: "frame.SnapshotDue(", New: "oftenSnapshots && half > 32<<10 || frame.SnapshotDue(",
		Addition: switchOn("oftenSnapshots", oftenSnapshots),
	},
	{
		File: "raft/replica/leadership.go", Old: "l.replica.config.AckLeader", New: "(l.replica.config.AckLeader || earlyReplies)",
		Addition: switchOn("earlyReplies", earlyReplies),
	},
	{File: "shard/journal/segment.go", Old: "s.file.WriteAt(data,", New: "slowFile{s.file}.WriteAt(data,", Addition: switchOn("faultyDisk", faultyDisk) + `
		func diskIs(fault string) bool {
			if !faultyDisk {
				return false
			}
			text, _ := os.ReadFile("` + diskFile + `")
			return string(text) == fault
		}
		func hangWhile(fault string) {
			for diskIs(fault) {
				time.Sleep(10 * time.Millisecond)
			}
		}
		type slowFile struct{ *os.File }
		func (f slowFile) WriteAt(data []byte, offset int64) (int, error) {
			hangWhile("` + writesHang + `")
			return f.File.WriteAt(data, offset)
		}`},
	{File: "shard/journal/sync_linux.go", Old: "unix.Fdatasync(", New: "faultySync(", Addition: `
		func faultySync(file int) error {
			switch hangWhile("` + syncsHang + `"); {
			case diskIs("` + syncsFail + `"):
				return unix.EIO
			case diskIs("` + syncsAreInterrupted + `") && time.Now().UnixMicro()%4 > 0:
				return unix.EINTR
			}
			return unix.Fdatasync(file)
		}`},
}

// switchOn returns the declaration of a variable that is true if the environment has a NAME=value setting.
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
	overlay, err := harness.Overlay(folder, faultHooks...)
	if err == nil {
		err = os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" "+overlay)
	}
	if err != nil {
		panic(err)
	}
	// The tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	harness.Main(m)
}
