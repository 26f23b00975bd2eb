//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/bench/process"
)

const sluicePackage = "github.com/sluicedb/sluice/cmd/sluice"

// A placement says how the server and the load share the two cores.
type placement int

const (
	pinned   placement = iota // one each
	unpinned                  // both may use both
)

// A lab sets up servers for measurement.
type lab struct {
	options
	cores    process.Cores
	buildDir string
}

func newLab(opts options) (*lab, error) {
	cores, err := process.AllowedCores(2)
	if err != nil {
		return nil, err
	}
	buildDir, err := os.MkdirTemp("", "sluice-bench-")
	return &lab{options: opts, cores: cores, buildDir: buildDir}, err
}

func (l *lab) close() {
	if err := os.RemoveAll(l.buildDir); err != nil {
		log.Print(err)
	}
}

// locate returns a program's absolute path, since servers run in other directories.
func (l *lab) locate(ctx context.Context, p program) (string, error) {
	if p == floorProgram {
		return os.Executable()
	}
	name, flag := l.Redis, "--redis"
	switch p {
	case earlierSluice:
		name, flag = l.Earlier, "--earlier"
	case sluiceProgram:
		if err := l.buildSluice(ctx); err != nil {
			return "", err
		}
		name, flag = l.Sluice, "--sluice"
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; say where it is with %s", err, flag)
	}
	return filepath.Abs(path)
}

func (l *lab) buildSluice(ctx context.Context) error {
	if l.Sluice != "" {
		return nil
	}
	log.Print("building Sluice")
	l.Sluice = filepath.Join(l.buildDir, "sluice")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", l.Sluice, sluicePackage).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// A rig is a running server, with the load generator that sends to it.
type rig struct {
	*process.Server
	load.Generator
	// others are the rest of a deployment.
	others []*process.Server
	// keepsNothing is set for the floor.
	keepsNothing bool
}

func (r rig) nodes() []*process.Server { return append([]*process.Server{r.Server}, r.others...) }

// Stop stops all the servers.
func (r rig) Stop() (err error) {
	for _, node := range r.nodes() {
		err = errors.Join(err, node.Stop())
	}
	return err
}

// CPUTime returns the total of all the servers.
func (r rig) CPUTime() (total time.Duration, _ error) {
	for _, node := range r.nodes() {
		spent, err := node.CPUTime()
		if err != nil {
			return 0, err
		}
		total += spent
	}
	return total, nil
}

// start starts a contender's server, and leaves this program on the load's cores. The caller stops
// the rig.
func (l *lab) start(ctx context.Context, c contender, p placement) (rig, error) {
	path, err := l.locate(ctx, c.server.program)
	if err != nil {
		return rig{}, err
	}
	addr, err := process.FreeAddr()
	if err != nil {
		return rig{}, err
	}
	args := c.server.args(addr)
	if c.call.policies != "" {
		file := filepath.Join(l.buildDir, fmt.Sprintf("policies-%d.yaml", addr.Port()))
		if err := os.WriteFile(file, []byte(c.call.policies), 0o600); err != nil {
			return rig{}, err
		}
		args = append(args, "--policies", file)
	}
	var server *process.Server
	err = l.launch(p, func() (err error) {
		server, err = process.Start(ctx, addr, path, args)
		return err
	})
	if err == nil {
		err = c.call.loadScripts(server)
	}
	if err != nil && server != nil {
		err = errors.Join(err, server.Stop())
	}
	return rig{Server: server, Generator: load.Generator{Addr: addr, Spin: p == pinned}, keepsNothing: c.server.program == floorProgram}, err
}

func (c call) loadScripts(server *process.Server) error {
	for _, script := range c.scripts {
		if _, err := server.Do("SCRIPT", "LOAD", script); err != nil {
			return err
		}
	}
	return nil
}

// launch calls start while this program is confined to the server's cores. The server inherits
// them, and so sizes itself for them from the start.
func (l *lab) launch(p placement, start func() error) error {
	serverCores, loadCores := l.cores, l.cores
	if p == pinned {
		serverCores, loadCores = l.cores[:1], l.cores[1:]
	}
	if err := process.Confine(serverCores); err != nil {
		return err
	}
	return errors.Join(start(), process.Confine(loadCores))
}

func (r rig) expectKeys(want int) error {
	if r.keepsNothing {
		return nil
	}
	live, err := r.KeyCount()
	if err == nil && live != want {
		return fmt.Errorf("%d keys are live, not %d", live, want)
	}
	return err
}
