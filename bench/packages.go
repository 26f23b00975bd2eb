//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A packageCase runs one application with Sluice's package on Sluice, and with a rival library on Redis.
type packageCase struct {
	name, rival string
	callers     int
	goal        float64
	// Bash runs these in the module's root. The command gets the library as $1, and then the measurement's arguments.
	prepare, command string
}

func packageJobs() (jobs []job) {
	python := func(name, style string, callers int, goal float64) packageCase {
		return packageCase{name, "limits", callers, goal, "scripts/sdk-tools",
			`PYTHONPATH=sdk/python/src "$(scripts/sdk-tools)/python" sdk/python/bench.py "$1" ` + style + ` "${@:2}"`}
	}
	node := func(name string, callers int, goal float64) packageCase {
		return packageCase{name, "rate-limiter-flexible", callers, goal,
			"cd sdk/node && npm ci --ignore-scripts --prefer-offline && npx tsc && npx tsc --project test", `node sdk/node/build/bench.js "$@"`}
	}
	for _, c := range []packageCase{
		python("python/64-calls", "asyncio", coldCallers, 3),
		python("python/lone-call", "asyncio", 1, 1),
		python("python/blocking-lone-call", "blocking", 1, 1),
		node("node/64-calls", coldCallers, 2),
		node("node/lone-call", 1, 1),
	} {
		jobs = append(jobs, newJob(c.name, c, (*lab).measurePackage, func(r *report, c packageCase, found finding) {
			_, lone, _, _ := clientTiers()
			r.addFinding(c.name, lone.deployment, found)
		}))
	}
	return jobs
}

func (l *lab) measurePackage(ctx context.Context, c packageCase) (finding, error) {
	if _, err := runInModule(ctx, c.prepare); err != nil {
		return finding{}, err
	}
	_, lone, _, onRedis := clientTiers()
	ours, err := l.packageRate(ctx, c, "sluice", lone.deployment)
	if err != nil {
		return finding{}, err
	}
	theirs, err := l.packageRate(ctx, c, c.rival, onRedis.deployment)
	return finding{
		fmt.Sprintf("%s decisions a second, %d at a time, %.2f × the %s of %s on Redis", count(ours), c.callers, ours/theirs, count(theirs), c.rival),
		fmt.Sprint(c.goal, " ×"), ours/theirs >= c.goal,
	}, err
}

// packageRate returns the median of the rounds that follow one for warming up.
func (l *lab) packageRate(ctx context.Context, c packageCase, library string, t deployment) (float64, error) {
	var runs []speed
	err := l.withDeployment(ctx, c.name, t, 1, func(r rig) error {
		output, err := runInModule(ctx, c.command, library, r.Server.Addr.String(), strconv.Itoa(c.callers), strconv.Itoa(1+l.Rounds), fmt.Sprint(l.Duration.Seconds()))
		if err != nil {
			return err
		}
		for _, line := range strings.Fields(output)[1:] {
			rate, err := strconv.ParseFloat(line, 64)
			if err != nil {
				return err
			}
			runs = append(runs, speed{perSecond: rate})
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return medianSpeed(runs).perSecond, nil
}

func runInModule(ctx context.Context, script string, args ...string) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	command := exec.CommandContext(ctx, "bash", append([]string{"-c", script, "bench"}, args...)...)
	command.Dir, command.Stderr = filepath.Dir(string(goMod)), os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return string(output), nil
}
