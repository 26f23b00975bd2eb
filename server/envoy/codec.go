package envoy

import (
	"fmt"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A requestCodec reads the strings, descriptors and entries of a RateLimitRequest by itself, and
// leaves all else to the library. It has three reasons:
//
//   - Protobuf forbids strings that are not UTF-8, but Envoy sends a header's bytes as they are. If
//     the request failed, Envoy would by default let the caller past all of its limits.
//   - The library would make millions of empty descriptors out of one large message.
//   - The library allocates five times for each descriptor, which takes longer than deciding it.
type requestCodec struct{ encoding.CodecV2 }

func newRequestCodec() requestCodec { return requestCodec{encoding.GetCodecV2(grpcproto.Name)} }

func (c requestCodec) Unmarshal(data mem.BufferSlice, message any) error {
	request, isRequest := message.(*rls.RateLimitRequest)
	if !isRequest {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return decodeRequest(buffer.ReadOnlyData(), request)
}

// These are the numbers of the fields that are read here.
const (
	domainField, descriptorsField protowire.Number = 1, 2 // of a request
	entriesField                  protowire.Number = 1    // of a descriptor
	keyField, valueField          protowire.Number = 1, 2 // of an entry
)

// maxEntries bounds the entries of all of a request's descriptors.
const maxEntries = 1 << 16

var errManyEntries = fmt.Errorf("a request may have at most %d entries", maxEntries)

// A requestDecoder takes a request's parts from a few blocks of memory, instead of allocating each.
type requestDecoder struct {
	text strings.Builder
	// entries and pointers are what is left of the blocks for entries.
	entries    []common.RateLimitDescriptor_Entry
	pointers   []*common.RateLimitDescriptor_Entry
	entryCount int
	// expectedEntries is the usual size of those blocks.
	expectedEntries int
}

// decodeRequest keeps no reference to wire. It keeps at most one descriptor more than a request may
// have, which is enough for the request to be refused.
func decodeRequest(wire []byte, request *rls.RateLimitRequest) error {
	count := min(countFields(wire, descriptorsField), maxDescriptors+1)
	descriptors := make([]common.RateLimitDescriptor, count)
	request.Descriptors = make([]*common.RateLimitDescriptor, 0, count)
	d := requestDecoder{expectedEntries: count}
	d.text.Grow(len(wire))
	for len(wire) > 0 {
		f, err := cutField(&wire)
		switch next := len(request.Descriptors); {
		case err != nil:
		case f.number == domainField:
			request.Domain = d.stringOf(f.payload)
		case f.number != descriptorsField:
			err = f.mergeInto(request)
		case next < count:
			request.Descriptors = append(request.Descriptors, &descriptors[next])
			err = d.decodeDescriptor(f.payload, &descriptors[next])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *requestDecoder) decodeDescriptor(wire []byte, descriptor *common.RateLimitDescriptor) error {
	count := countFields(wire, entriesField)
	d.entryCount += count
	if d.entryCount > maxEntries {
		return errManyEntries
	}
	if count > len(d.entries) {
		size := max(count, d.expectedEntries)
		d.entries, d.pointers = make([]common.RateLimitDescriptor_Entry, size), make([]*common.RateLimitDescriptor_Entry, size)
	}
	descriptor.Entries, d.pointers = d.pointers[:0:count], d.pointers[count:]
	for len(wire) > 0 {
		f, err := cutField(&wire)
		switch {
		case err != nil:
		case f.number == entriesField:
			entry := &d.entries[0]
			d.entries = d.entries[1:]
			descriptor.Entries = append(descriptor.Entries, entry)
			err = d.decodeEntry(f.payload, entry)
		default:
			err = f.mergeInto(descriptor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *requestDecoder) decodeEntry(wire []byte, entry *common.RateLimitDescriptor_Entry) error {
	for len(wire) > 0 {
		switch f, err := cutField(&wire); {
		case err != nil:
			return err
		case f.number == keyField:
			entry.Key = d.stringOf(f.payload)
		case f.number == valueField:
			entry.Value = d.stringOf(f.payload)
		}
	}
	return nil
}

func (d *requestDecoder) stringOf(payload []byte) string {
	start := d.text.Len()
	d.text.Write(payload)
	return d.text.String()[start:]
}

// A wireField is one field of an encoded message.
type wireField struct {
	// number and payload are set only if the field is a string or a message.
	number           protowire.Number
	payload, encoded []byte
}

// cutField removes the first field from wire.
func cutField(wire *[]byte) (f wireField, _ error) {
	number, wireType, tagSize := protowire.ConsumeTag(*wire)
	if tagSize < 0 {
		return f, protowire.ParseError(tagSize)
	}
	var size int
	if value := (*wire)[tagSize:]; wireType == protowire.BytesType {
		f.number = number
		f.payload, size = protowire.ConsumeBytes(value)
	} else {
		size = protowire.ConsumeFieldValue(number, wireType, value)
	}
	if size < 0 {
		return f, protowire.ParseError(size)
	}
	f.encoded, *wire = (*wire)[:tagSize+size], (*wire)[tagSize+size:]
	return f, nil
}

func (f wireField) mergeInto(message proto.Message) error {
	return proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}.Unmarshal(f.encoded, message)
}

// countFields counts the strings or messages that have a number, up to any malformed field.
func countFields(wire []byte, number protowire.Number) (count int) {
	for len(wire) > 0 {
		f, err := cutField(&wire)
		if err != nil {
			break
		}
		if f.number == number {
			count++
		}
	}
	return count
}
