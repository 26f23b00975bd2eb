package envoy

import (
	"bytes"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

func FuzzARequestIsReadAsTheLibraryReadsIt(f *testing.F) {
	sample := new(rls.RateLimitRequest)
	require.NoError(f, protojson.Unmarshal([]byte(`{"domain": "edge", "hitsAddend": 7, "descriptors": [
		{"entries": [{"key": "a", "value": "1"}]}, {},
		{"entries": [{"key": "b"}, {"value": "2"}, {}, {"key": "c", "value": "é"}], "hitsAddend": 0, "isNegativeHits": true},
		{"entries": [{"key": "d", "value": "4"}], "limit": {"requestsPerUnit": 5, "unit": "DAY", "unitMultiplier": 2}}]}`), sample))
	wire, err := proto.Marshal(sample)
	require.NoError(f, err)
	f.Add(append(wire, wire...))
	for i := range wire {
		f.Add(wire[:i+1])
		for bit := range 7 {
			changed := bytes.Clone(wire)
			changed[i] ^= 1 << bit
			f.Add(changed)
		}
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		want, got := new(rls.RateLimitRequest), new(rls.RateLimitRequest)
		err := decodeRequest(wire, got)
		isValid := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, want) == nil
		if isValid && len(want.GetDescriptors()) <= maxDescriptors {
			require.NoError(t, err)
			require.True(t, proto.Equal(want, got), "want %v, got %v", want, got)
		}
	})
}

func TestAMessageOfEmptyPartsIsNotExpanded(t *testing.T) {
	request := new(rls.RateLimitRequest)
	wire, err := proto.Marshal(&rls.RateLimitRequest{Descriptors: []*common.RateLimitDescriptor{{}}})
	require.NoError(t, err)
	require.NoError(t, decodeRequest(bytes.Repeat(wire, 100_000), request))
	assert.Len(t, request.GetDescriptors(), maxDescriptors+1)

	entry := protowire.AppendBytes(protowire.AppendTag(nil, entriesField, protowire.BytesType), nil)
	wire = protowire.AppendBytes(protowire.AppendTag(nil, descriptorsField, protowire.BytesType), bytes.Repeat(entry, maxEntries+1))
	assert.ErrorIs(t, decodeRequest(wire, request), errManyEntries)
}
