package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/web"
)

type httpFlags struct {
	HTTP      string   `name:"http" placeholder:"ADDR" help:"Address to serve the HTTP API, forward authentication, metrics and the console on."`
	HTTPHosts []string `name:"http-hosts" placeholder:"NAME" help:"Host names that a node with no password answers to, beside localhost and IP addresses."`
}

// addFrontEnd listens now, so that a bad address is found before any data is loaded.
func (f *httpFlags) addFrontEnd(config *server.Config, access *accessFlags, options web.Options) error {
	for _, host := range f.HTTPHosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return fmt.Errorf("--http-hosts takes whole names with no scheme or port, such as sluice.internal, not %q", host)
		}
	}
	if f.HTTP == "" {
		if len(f.HTTPHosts) > 0 {
			return errors.New("--http-hosts needs --http")
		}
		return nil
	}
	listener, err := access.listen("--http", f.HTTP, config.Users.Current())
	if err != nil {
		return err
	}
	options.Hosts = f.HTTPHosts
	config.ObserveBatch = options.Metrics.ObserveBatch
	config.FrontEnds = append(config.FrontEnds, func(ctx context.Context, node *server.Server) error {
		return web.Serve(ctx, listener, node, options)
	})
	return nil
}
