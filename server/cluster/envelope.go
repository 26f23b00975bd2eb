package cluster

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/sluicedb/sluice/shard"
)

// On a connection, each message and each answer is in an envelope:
//
//	size of the body (4 bytes) | the message's number (8) | body
const envelopeSize = 12

const (
	readBufferSize = 64 << 10
	// A write that takes this long, and a second for each bytesPerSecond, means that the peer is gone.
	writeTime      = 2 * time.Second
	bytesPerSecond = 16 << 20
)

// appendEnvelope appends an envelope, and the body that appendBody then appends.
func appendEnvelope(output []byte, id uint64, appendBody func([]byte) []byte) []byte {
	start := len(output)
	output = appendBody(binary.LittleEndian.AppendUint64(append(output, 0, 0, 0, 0), id))
	binary.LittleEndian.PutUint32(output[start:], uint32(len(output)-start-envelopeSize))
	return output
}

// readEnvelope returns a body that is the caller's to keep.
func readEnvelope(input *bufio.Reader) (id uint64, body []byte, err error) {
	header, err := input.Peek(envelopeSize)
	if err != nil {
		return 0, nil, err
	}
	id, body = binary.LittleEndian.Uint64(header[4:]), make([]byte, binary.LittleEndian.Uint32(header))
	_, _ = input.Discard(envelopeSize) // they have been read
	_, err = io.ReadFull(input, body)
	return id, body, err
}

// flush writes the output, and returns it emptied.
func flush(conn net.Conn, output []byte) ([]byte, error) {
	if len(output) == 0 {
		return output, nil
	}
	_ = conn.SetWriteDeadline(time.Now().Add(writeTime + time.Duration(len(output)/bytesPerSecond)*time.Second))
	_, err := conn.Write(output)
	return shard.Reuse(output), err
}
