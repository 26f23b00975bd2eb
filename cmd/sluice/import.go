package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/transfer"
)

const sourcePasswordVariable = "SLUICE_FROM_PASSWORD"

type importCommand struct {
	Existing existingFlags `embed:""`

	From             string         `group:"Source" required:"" placeholder:"URL" help:"redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS. Without DB, all databases are copied. For a Redis Cluster, name any node."`
	FromPasswordFile string         `group:"Source" placeholder:"FILE" help:"File with the source's password, which may come from $SLUICE_FROM_PASSWORD instead. Other users can see one that is in the URL."`
	FromTLS          clientTLSFlags `group:"Source" embed:"" prefix:"from-" xorprefix:"from-"`

	EnvoyConfig string `group:"Counters of envoyproxy/ratelimit" placeholder:"DIR" help:"Folder of that service's files, which tell the limiter of each counter (default: the files that the node uses)."`
	EnvoyPrefix string `group:"Counters of envoyproxy/ratelimit" placeholder:"TEXT" help:"That service's CACHE_KEY_PREFIX, if it has one."`

	Node connectFlags `embed:"" group:"Node"`
}

func (c *importCommand) Run(ctx context.Context) error {
	source, err := c.source()
	if err != nil {
		return err
	}
	if source.Envoy, err = c.envoy(); err != nil {
		return err
	}
	client, err := c.Node.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	err = transfer.Import(ctx, client, source, c.Existing.choice(), os.Stderr)
	if _, isIncomplete := errors.AsType[transfer.IncompleteError](err); isIncomplete {
		return incompleteImportError{err}
	}
	return err
}

// An incompleteImportError has an exit status of its own, so that a script can tell it from a failure.
type incompleteImportError struct{ error }

// ExitCode implements kong.ExitCoder.
func (incompleteImportError) ExitCode() int { return 3 }

func (c *importCommand) source() (transfer.Source, error) {
	source, err := transfer.ParseSource(c.From)
	if err != nil {
		return source, fmt.Errorf("--from: %w", err)
	}
	switch password, err := readPassword(sourcePasswordVariable, c.FromPasswordFile, os.ReadFile); {
	case err != nil:
		return source, err
	case password != "" && source.Option.Password != "":
		return source, errors.New("the source's password is given twice; to name only a user in the URL, write redis://USER:@HOST")
	case password != "":
		source.Option.Password = password
	}
	config, err := c.FromTLS.config(os.ReadFile)
	if config != nil {
		source.Option.TLSConfig = config
	}
	return source, err
}

func (c *importCommand) envoy() (transfer.Envoy, error) {
	envoy := transfer.Envoy{KeyPrefix: c.EnvoyPrefix}
	if c.EnvoyConfig == "" {
		return envoy, nil
	}
	folder, err := descriptor.Open(c.EnvoyConfig, slog.Default())
	if err != nil {
		return envoy, fmt.Errorf("--envoy-config: %w", err)
	}
	envoy.Limits = folder.Current()
	return envoy, nil
}
