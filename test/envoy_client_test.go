package test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluicedb/sluice/test/harness"
)

// A proxy calls a node as Envoy would. testdata/envoy.txt explains its notation.
type proxy struct {
	rls.RateLimitServiceClient
	conn *grpc.ClientConn
	t    *testing.T
}

func dialGRPC(t *testing.T, node *harness.Process, options ...grpc.DialOption) proxy {
	t.Helper()
	address := node.AwaitLog(`grpc=(\S+)\s`)
	require.NotNil(t, address, "sluice exited before it served gRPC")
	conn, err := grpc.NewClient(address[1], slices.Insert(options, 0, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return proxy{rls.NewRateLimitServiceClient(conn), conn, t}
}

func envoyRequest(text string) *rls.RateLimitRequest {
	number := func(digits string) uint64 {
		n, _ := strconv.ParseUint(digits, 10, 64)
		return n
	}
	fields := strings.Fields(text)
	domain, hits, _ := strings.Cut(fields[0], "*")
	request := &rls.RateLimitRequest{Domain: domain, HitsAddend: uint32(number(hits))}
	for _, field := range fields[1:] {
		d := new(common.RateLimitDescriptor)
		field, override, given := strings.Cut(field, "@")
		if given {
			d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: uint32(number(override)), Unit: envoytype.RateLimitUnit_YEAR}
		}
		if field, hits, given = strings.Cut(field, "*"); given {
			hits, d.IsNegativeHits = strings.CutPrefix(hits, "-")
			d.HitsAddend = wrapperspb.UInt64(number(hits))
		}
		for entry := range strings.SplitSeq(field, ",") {
			key, value, _ := strings.Cut(entry, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}

func (p proxy) ask(request string) string { return p.askWith(p.t.Context(), request) }

func (p proxy) askWith(ctx context.Context, request string) string {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	return describeResponse(p.ShouldRateLimit(ctx, envoyRequest(request)))
}

func describeResponse(response *rls.RateLimitResponse, err error) string {
	if err != nil {
		return status.Code(err).String()
	}
	words := []string{response.GetOverallCode().String()}
	for _, s := range response.GetStatuses() {
		mark, limit := "!", "-"
		if s.GetCode() == rls.RateLimitResponse_OK {
			mark = ""
		}
		if s.GetCurrentLimit() != nil {
			limit = fmt.Sprint(s.GetCurrentLimit().GetRequestsPerUnit())
		}
		words = append(words, fmt.Sprintf("%s%d/%s", mark, s.GetLimitRemaining(), limit))
	}
	return strings.Join(words, " ")
}

// converse checks lines of the form "REQUEST -> RESPONSE".
func (p proxy) converse(script string) {
	p.t.Helper()
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			request, want, _ := strings.Cut(line, " -> ")
			assert.Equal(p.t, want, p.ask(request), "%.200s", request)
		}
	}
}
