package envoy

import (
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A lenientCodec also reads requests whose strings are not UTF-8. Protobuf
// forbids those, but Envoy sends a header's bytes as they are. If the request
// failed, Envoy would by default let the caller past all of its limits.
type lenientCodec struct{ encoding.CodecV2 }

func newLenientCodec() lenientCodec { return lenientCodec{encoding.GetCodecV2(grpcproto.Name)} }

func (c lenientCodec) Unmarshal(data mem.BufferSlice, message any) error {
	err := c.CodecV2.Unmarshal(data, message)
	if request, isRequest := message.(*rls.RateLimitRequest); isRequest && err != nil {
		request.Reset()
		return mergeUnchecked(data.Materialize(), request.ProtoReflect())
	}
	return err
}

// mergeUnchecked sets a message's strings by itself, also in its lists of
// messages, and leaves every other field to the library.
func mergeUnchecked(wire []byte, message protoreflect.Message) error {
	for len(wire) > 0 {
		number, wireType, size := protowire.ConsumeField(wire)
		if size < 0 {
			return protowire.ParseError(size)
		}
		encoded, field := wire[:size], message.Descriptor().Fields().ByNumber(number)
		wire = wire[size:]
		var err error
		switch delimited := field != nil && wireType == protowire.BytesType; {
		case delimited && !field.IsList() && field.Kind() == protoreflect.StringKind:
			message.Set(field, protoreflect.ValueOfString(string(payloadOf(encoded))))
		case delimited && field.IsList() && field.Kind() == protoreflect.MessageKind:
			err = mergeUnchecked(payloadOf(encoded), message.Mutable(field).List().AppendMutable().Message())
		default:
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, message.Interface())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// payloadOf returns what follows the tag and the length of a well-formed field.
func payloadOf(field []byte) []byte {
	_, _, tagSize := protowire.ConsumeTag(field)
	payload, _ := protowire.ConsumeBytes(field[tagSize:])
	return payload
}
