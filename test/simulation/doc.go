// Package simulation runs whole clusters in one process, on a simulated clock, network
// and disk, under seeded schedules of faults. The nodes are the real ones, from the
// batch down. It checks that each history is linearizable, and that service returns
// with no help.
//
// A seed fixes the schedule, but not the order in which goroutines run, so a failure
// may take a few tries to repeat. To run many seeds, or one seed many times:
//
//	go test ./test/simulation -run TestSchedules -timeout 0 -seeds 1-1000
//	go test ./test/simulation -run TestSchedules -seeds 17 -count 20
//
// The test with the build tag long plants faults in the source, and checks that they are caught.
package simulation
