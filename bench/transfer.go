//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// A transferCase moves a deployment's keys out and in again, and then replaces them with Redis's.
type transferCase struct {
	name       string
	deployment deployment
	source     call
}

func transferJobs() (jobs []job) {
	lone, cluster := deployment{contender: contender{durableSluice, bucket}, alone: true}, deployment{contender: contender{clustered(), bucket}}
	wide := deployment{contender: contender{durableSluice, bucket.withKey(longKey)}, alone: true}
	for _, c := range []transferCase{
		{"transfer/lone", lone, increx},
		{"transfer/500-byte-keys", wide, increx.withKey(longKey)},
		{"transfer/cluster", cluster, luaBucket},
	} {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureTransfer, func(r *report, c transferCase, found finding) {
			r.addFinding(c.name, c.deployment, found)
		}))
	}
	return jobs
}

// transferRun has the seconds of each command.
type transferRun struct{ backup, restore, importing float64 }

func (l *lab) measureTransfer(ctx context.Context, c transferCase) (finding, error) {
	runs := make([]transferRun, l.Rounds)
	err := l.withDeployment(ctx, c.name, deployment{contender: contender{redis, c.source}, alone: true}, l.TransferKeys, func(source rig) error {
		return l.withDeployment(ctx, c.name, c.deployment, l.TransferKeys, func(node rig) (err error) {
			for i := 0; i < len(runs) && err == nil; i++ {
				runs[i], err = l.timeTransfers(ctx, source, node)
			}
			return err
		})
	})
	return finding{text: fmt.Sprintf("%s keys: backup %.2f s, restore %.2f s, import %.2f s", count(float64(l.TransferKeys)),
		median(runs, func(r transferRun) float64 { return r.backup }),
		median(runs, func(r transferRun) float64 { return r.restore }),
		median(runs, func(r transferRun) float64 { return r.importing }),
	)}, err
}

// timeTransfers restores last, which leaves the limiters for the next round.
func (l *lab) timeTransfers(ctx context.Context, source, node rig) (run transferRun, _ error) {
	file := filepath.Join(l.buildDir, "backup")
	for _, step := range []struct {
		seconds *float64
		args    []string
	}{
		{&run.backup, []string{"backup", file, "--overwrite"}},
		{&run.importing, []string{"import", "--from", "redis://" + source.Server.Addr.String(), "--replace"}},
		{&run.restore, []string{"restore", file, "--replace"}},
	} {
		start := time.Now()
		output, err := exec.CommandContext(ctx, l.Sluice, append(step.args, "--address", node.Server.Addr.String())...).CombinedOutput()
		*step.seconds = time.Since(start).Seconds()
		if err != nil {
			return run, fmt.Errorf("sluice %s: %w\n%s", step.args[0], err, output)
		}
		if err := node.expectKeys(l.TransferKeys); err != nil {
			return run, fmt.Errorf("after sluice %s: %w", step.args[0], err)
		}
	}
	return run, nil
}
