//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluicedb/sluice/bench/load"
)

type options struct {
	Only *regexp.Regexp `help:"Run only the cases whose names match." placeholder:"REGEXP"`
	List bool           `help:"List the cases instead of running them."`

	Sluice  string `help:"The sluice program. Without this flag it is built from source." placeholder:"BINARY"`
	Earlier string `help:"A sluice program in which each shard was a Raft group, to run cluster/earlier beside." placeholder:"BINARY"`
	Redis   string `help:"The Redis server, 8.8 or later, as a path or a name on PATH." default:"redis-server"`

	Rounds   int           `help:"Runs of each contender in a speed, storage or cluster case." default:"5"`
	Duration time.Duration `help:"Length of one run." default:"1.5s"`

	StorageKeys int `help:"Keys in the snapshot and restart cases." default:"10000000"`

	ClusterKeys  int           `help:"Keys in the cluster cases." default:"1000000"`
	ElectionTime time.Duration `help:"How long to count elections at full load." default:"1m"`

	TransferKeys int `help:"Keys in the backup, restore and import cases." default:"1000000"`

	Chart string `help:"Write the figures of client/latency to this file, as an SVG chart." placeholder:"FILE"`

	MemoryKeys     int           `help:"Keys in the memory case." default:"10000000"`
	MemoryLifetime time.Duration `help:"How long those keys live. It must exceed twice the time that loading them takes." default:"90s"`

	Floor floorOptions `embed:"" prefix:"floor-"`
}

func main() {
	log.SetOutput(os.Stderr) // a package that the server imports takes it over
	log.SetFlags(log.Ltime)
	var opts options
	cli := kong.Parse(&opts, kong.Name("bench"), kong.Description("Measure Sluice beside Redis and print a Markdown report."))
	if opts.Floor.Listen != "" {
		cli.FatalIfErrorf(opts.Floor.serve())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cli.FatalIfErrorf(run(ctx, opts))
}

// Validate is called by kong.
func (o options) Validate() error {
	switch {
	case o.Rounds < 1 || min(o.Duration, o.ElectionTime) <= 0:
		return errors.New("--rounds, --duration and --election-time must be positive")
	case min(o.MemoryKeys, o.StorageKeys, o.ClusterKeys, o.TransferKeys) < 1 || max(o.MemoryKeys, o.StorageKeys, o.ClusterKeys, o.TransferKeys) > load.MaxKeys:
		return fmt.Errorf("--memory-keys, --storage-keys, --cluster-keys and --transfer-keys must be from 1 to %d", load.MaxKeys)
	case o.MemoryLifetime < time.Second || o.MemoryLifetime%time.Second != 0:
		return errors.New("--memory-lifetime must be a positive whole number of seconds")
	}
	return nil
}

func (o options) skips(name string) bool {
	return o.Only != nil && !o.Only.MatchString(name)
}

// A job measures one case, and adds it to the report.
type job struct {
	name string
	run  func(context.Context, *lab, *report) error
}

func newJob[Case, Figures any](name string, c Case, measure func(*lab, context.Context, Case) (Figures, error), add func(*report, Case, Figures)) job {
	return job{name, func(ctx context.Context, l *lab, r *report) error {
		figures, err := measure(l, ctx, c)
		if err == nil {
			add(r, c, figures)
		}
		return err
	}}
}

func (o options) jobs() (jobs []job) {
	for _, c := range slices.Concat(speedCases(), scriptingCases(), planCases(), untunedCases()) {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureSpeed, (*report).addSpeed))
	}
	jobs = append(jobs, coresJobs()...)
	jobs = append(jobs, gatewayJobs()...)
	for _, c := range memoryCases(o.MemoryLifetime) {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureMemory, (*report).addMemory))
	}
	for _, c := range storageCases() {
		measure := func(l *lab, ctx context.Context, c storageCase) (comparison, error) { return c.measure(l, ctx) }
		jobs = append(jobs, newJob(c.name, c, measure, func(r *report, c storageCase, f comparison) { r.addStorage(c, o.StorageKeys, f) }))
	}
	for _, c := range clusterCases(o) {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureCluster, (*report).addCluster))
	}
	for _, c := range faultCases() {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureFault, (*report).addFault))
	}
	jobs = append(jobs, transferJobs()...)
	jobs = append(jobs, regionJobs()...)
	jobs = append(jobs, clientJobs()...)
	jobs = append(jobs, packageJobs()...)
	return slices.DeleteFunc(jobs, func(j job) bool { return o.skips(j.name) })
}

func run(ctx context.Context, opts options) error {
	jobs := opts.jobs()
	if len(jobs) == 0 {
		return fmt.Errorf("no case matches %q; --list shows their names", opts.Only)
	}
	if opts.List {
		for _, job := range jobs {
			fmt.Println(job.name)
		}
		return nil
	}

	lab, err := newLab(opts)
	if err != nil {
		return err
	}
	defer lab.close()

	// What was measured before a failure or an interrupt is still printed.
	var report report
	defer func() { fmt.Print(report.markdown()) }()
	for _, job := range jobs {
		if err := job.run(ctx, lab, &report); err != nil {
			return fmt.Errorf("%s: %w", job.name, err)
		}
	}
	return nil
}
