// Sluice is a rate-limiter datastore that speaks the Redis protocol.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // calendar rules work on machines that have no zone files

	"github.com/alecthomas/kong"
)

type commandLine struct {
	PrintVersion kong.VersionFlag `name:"version" env:"-" hidden:""`

	Serve    serveCommand    `cmd:"" help:"Run a node."`
	Backup   backupCommand   `cmd:"" help:"Save a running node to one file."`
	Restore  restoreCommand  `cmd:"" help:"Load a backup into a running node."`
	Import   importCommand   `cmd:"" help:"Copy the keys of a running Redis into a running node."`
	Cluster  clusterCommand  `cmd:"" help:"Look at a cluster, or change it."`
	Policies policiesCommand `cmd:"" help:"Work with a file of policies."`
	Envoy    envoyCommand    `cmd:"" help:"Work with a folder of Envoy limits."`
	Digest   digestCommand   `cmd:"" help:"Read API keys from standard input, and print the subjects that stand for them."`
	Version  versionCommand  `cmd:"" help:"Print the version."`
}

const description = `Sluice is a rate-limiter datastore that speaks the Redis protocol.

Start it with "sluice serve", and then try: redis-cli RL.TAKE user:42 100/m`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal is not caught, so it ends a shutdown that takes too long.
	context.AfterFunc(ctx, stop)

	parsed := kong.Parse(&commandLine{},
		kong.Name("sluice"),
		kong.Description(description),
		kong.DefaultEnvars("SLUICE"),
		kong.ShortUsageOnError(),
		kong.Writers(os.Stdout, redactingWriter{os.Stderr}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Vars{"version": versionLine()},
		serveDefaults(),
	)
	parsed.FatalIfErrorf(parsed.Run())
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println(versionLine())
	return err
}

func versionLine() string { return "sluice " + version() }

// releaseVersion is set by the linker, in scripts/release.
var releaseVersion string

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "unknown"
}

// A redactingWriter hides the password of a URL in the flag parser's errors. The parser quotes a
// URL that is given without its flag.
type redactingWriter struct{ io.Writer }

var strayCredentials = regexp.MustCompile(`(unexpected argument ).*@`)

func (w redactingWriter) Write(text []byte) (int, error) {
	_, err := w.Writer.Write(strayCredentials.ReplaceAll(text, []byte("$1***@")))
	return len(text), err
}
