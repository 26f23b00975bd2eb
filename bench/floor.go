//go:build linux

package main

import (
	"context"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server/envoy"
	"github.com/sluicedb/sluice/server/web"
)

// floorOptions turn this program into a server that answers with a constant.
type floorOptions struct {
	Listen   string `hidden:""`
	HTTP     string `hidden:"" name:"http"`
	GRPC     string `hidden:"" name:"grpc"`
	Headers  bool   `hidden:""`
	Statuses int    `hidden:""`
}

// serve runs the floor, with the Go runtime set up as Sluice sets it up. A gateway's floor also
// answers PING, which is how the benchmark knows that it has started.
func (o floorOptions) serve() error {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	defer runtime.KeepAlive(memory.Ballast())
	if o.HTTP == "" && o.GRPC == "" {
		return serveRESP(o.Listen)
	}
	address, serve := o.HTTP, o.serveHTTP
	if o.GRPC != "" {
		address, serve = o.GRPC, o.serveGRPC
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() { failed <- serve(listener) }()
	go func() {
		failed <- redcon.ListenAndServe(o.Listen, func(conn redcon.Conn, _ redcon.Command) { conn.WriteString("PONG") }, nil, nil)
	}()
	return <-failed
}

func (o floorOptions) serveHTTP(listener net.Listener) error {
	header := http.Header{"Content-Type": {"application/json"}}
	if o.Headers {
		limitheader.Decision{Allowed: true, Limit: 1000000, Remaining: 999999, Reset: 600000, Quota: 1, Period: 600000}.Set(header, time.Now())
	}
	body := []byte(`{"allowed":true,"limit":1000000,"remaining":999999,"wait_ms":0,"reset_ms":600000}` + "\n")
	return web.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), header)
		_, _ = w.Write(body)
	})).Serve(listener)
}

type constantService struct{ response *rls.RateLimitResponse }

func (s constantService) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return s.response, nil
}

func (o floorOptions) serveGRPC(listener net.Listener) error {
	statuses := []*rls.RateLimitResponse_DescriptorStatus{{
		Code: rls.RateLimitResponse_OK, CurrentLimit: &rls.RateLimitResponse_RateLimit{RequestsPerUnit: 1, Unit: rls.RateLimitResponse_RateLimit_DAY},
	}}
	transport := envoy.NewTransport(nil)
	rls.RegisterRateLimitServiceServer(transport, constantService{
		&rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK, Statuses: slices.Repeat(statuses, o.Statuses)},
	})
	return transport.Serve(listener)
}
