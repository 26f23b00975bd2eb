package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/envoy"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/metrics"
	"github.com/sluicedb/sluice/server/reload"
)

type grpcFlags struct {
	GRPC         string `name:"grpc" placeholder:"ADDR" help:"Address to serve Envoy's rate limit service and gRPC health checks on."`
	EnvoyConfig  string `placeholder:"DIR" help:"Folder of envoyproxy/ratelimit's YAML files. They are reloaded when they change."`
	EnvoyHeaders bool   `help:"Have Envoy add the rate limit headers and Retry-After to its responses."`
}

// options loads the limits, which the gRPC port and the HTTP port's /json share.
func (f *grpcFlags) options(config *server.Config, nodeMetrics *metrics.Metrics, servesHTTP bool) (options envoy.Options, err error) {
	options = envoy.Options{Headers: f.EnvoyHeaders, Metrics: nodeMetrics}
	switch {
	case f.GRPC == "" && !servesHTTP && (f.EnvoyConfig != "" || f.EnvoyHeaders):
		return options, errors.New("--envoy-config and --envoy-headers need --grpc or --http")
	case f.GRPC != "" && f.EnvoyConfig == "" && config.Policies == nil:
		return options, errors.New("--grpc needs limits: give --envoy-config, --policies or both")
	case f.EnvoyConfig == "":
		return options, nil
	}
	if options.Limits, err = descriptor.Open(f.EnvoyConfig, config.Log); err != nil {
		return options, fmt.Errorf("--envoy-config: %w", err)
	}
	config.EnvoyLimits = options.Limits.Status
	config.EnvoyFiles = func() []reload.File { return options.Limits.Current().Files }
	config.Reloads.Watch(options.Limits)
	return options, nil
}

func (f *grpcFlags) addFrontEnd(config *server.Config, access *accessFlags, options envoy.Options) error {
	if f.GRPC == "" {
		return nil
	}
	listener, err := access.listen("--grpc", f.GRPC, config.Users.Current())
	if err != nil {
		return err
	}
	config.FrontEnds = append(config.FrontEnds, func(ctx context.Context, node *server.Server) error {
		return envoy.Serve(ctx, listener, node, options)
	})
	return nil
}
