package group

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A connection carries one message at a time, and then its answer:
//
//	kind (1 byte) | size of the body (4) | body
//
// Every commit takes an AppendEntries, so its bodies are little-endian words. All
// others are the library's structs as JSON. A snapshot's file follows its message.
type kind byte

const (
	appendKind kind = iota + 1
	voteKind
	preVoteKind
	snapshotKind
	timeoutNowKind
	statusKind
	// These are the kinds of answers. A refusal's body is its reason.
	answerKind
	refusalKind
)

const (
	messageHeaderSize = 5
	// maxMessageSize has room for the entries of format 1, which had up to a megabyte each.
	maxMessageSize = (entriesPerMessage + 1) << 20
	// messageTime is how long a peer may take over one read or write of a message.
	messageTime = 2 * time.Second
)

var (
	le = binary.LittleEndian

	errMalformed = errors.New("a malformed Raft message")
)

// A refusalError is the answer of a peer that could not handle a message.
type refusalError string

func (e refusalError) Error() string { return string(e) }

// A messageConn is a connection with its buffers.
type messageConn struct {
	conn   net.Conn
	input  *bufio.Reader
	output []byte
	// retired is Conn.Retired. It is nil if the peer opened the connection.
	retired func() bool
}

func newMessageConn(conn net.Conn) *messageConn {
	return &messageConn{conn: conn, input: bufio.NewReaderSize(conn, 16<<10)}
}

// start begins a message, whose body is appended to the output.
func (w *messageConn) start(k kind) { w.output = append(w.output[:0], byte(k), 0, 0, 0, 0) }

func (w *messageConn) putWords(words ...uint64) {
	for _, word := range words {
		w.output = le.AppendUint64(w.output, word)
	}
}

func (w *messageConn) putBytes(data []byte) {
	w.putWords(uint64(len(data)))
	w.output = append(w.output, data...)
}

func putJSON[Body any](w *messageConn, k kind, body Body) {
	text, _ := json.Marshal(body) // the library's structs have only bytes, numbers and booleans
	w.start(k)
	w.output = append(w.output, text...)
}

func (w *messageConn) send() error {
	le.PutUint32(w.output[1:], uint32(len(w.output)-messageHeaderSize))
	_, err := w.conn.Write(w.output)
	return err
}

// receive returns a body that is the caller's to keep, since entries point into it.
func (w *messageConn) receive() (k kind, body []byte, err error) {
	header, err := w.input.Peek(messageHeaderSize)
	if err != nil {
		return 0, nil, err
	}
	k, size := kind(header[0]), le.Uint32(header[1:])
	if size > maxMessageSize {
		return 0, nil, errMalformed
	}
	_, _ = w.input.Discard(messageHeaderSize) // they have been read
	body = make([]byte, size)
	_, err = io.ReadFull(w.input, body)
	return k, body, err
}

func (w *messageConn) receiveAnswer() ([]byte, error) {
	k, body, err := w.receive()
	if err == nil && k != answerKind {
		err = refusalError(body)
	}
	return body, err
}

// Read and Write are for a snapshot. It may take long, but may not stand still: a
// follower does nothing else meanwhile, so a frozen leader would keep it from electing another.
func (w *messageConn) Read(data []byte) (int, error) {
	_ = w.conn.SetReadDeadline(time.Now().Add(messageTime))
	count, err := w.input.Read(data)
	if err != nil {
		_ = w.conn.Close() // or the library would wait again, to skip the rest
	}
	return count, err
}

func (w *messageConn) Write(data []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(messageTime))
	return w.conn.Write(data)
}

// A decoder reads what putWords and putBytes wrote.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(size uint64) (data []byte) {
	if d.failed = d.failed || size > uint64(len(d.rest)); d.failed {
		return nil
	}
	data, d.rest = slices.Clip(d.rest[:size]), d.rest[size:]
	return data
}

func (d *decoder) word() uint64 {
	if data := d.take(8); data != nil {
		return le.Uint64(data)
	}
	return 0
}

func (d *decoder) bytes() []byte { return d.take(d.word()) }

func (d *decoder) err() error {
	if d.failed {
		return errMalformed
	}
	return nil
}

// sendAppend gathers small entries for one write, and writes large ones from where they are.
func (w *messageConn) sendAppend(r *raft.AppendEntriesRequest, groupTime time.Duration) error {
	const entryHeaderSize, mostGathered = 4 * 8, 64 << 10
	w.start(appendKind)
	w.putBytes(r.ID)
	w.putBytes(r.Addr)
	w.putWords(uint64(groupTime), r.Term, r.PrevLogEntry, r.PrevLogTerm, r.LeaderCommitIndex)
	size := len(w.output) - messageHeaderSize
	for _, entry := range r.Entries {
		size += entryHeaderSize + len(entry.Data)
	}
	le.PutUint32(w.output[1:], uint32(size))
	for _, entry := range r.Entries {
		w.putWords(entry.Index, entry.Term, uint64(entry.Type), uint64(len(entry.Data)))
		if len(w.output)+len(entry.Data) <= mostGathered {
			w.output = append(w.output, entry.Data...)
		} else if err := w.flush(entry.Data); err != nil {
			return err
		}
	}
	return w.flush(nil)
}

// flush writes the output, and then more.
func (w *messageConn) flush(more []byte) error {
	parts := [...][]byte{w.output, more}
	w.output = w.output[:0]
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := w.conn.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func decodeAppend(body []byte) (r *raft.AppendEntriesRequest, groupTime time.Duration, err error) {
	d := decoder{rest: body}
	r = &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: d.bytes(), Addr: d.bytes()}}
	groupTime = time.Duration(d.word())
	r.Term, r.PrevLogEntry, r.PrevLogTerm, r.LeaderCommitIndex = d.word(), d.word(), d.word(), d.word()
	for len(d.rest) > 0 && !d.failed {
		r.Entries = append(r.Entries, &raft.Log{Index: d.word(), Term: d.word(), Type: raft.LogType(d.word()), Data: d.bytes()})
	}
	return r, groupTime, d.err()
}

func (w *messageConn) putAppendAnswer(r *raft.AppendEntriesResponse) {
	w.start(answerKind)
	w.putWords(r.Term, r.LastLog, wordOf(r.Success), wordOf(r.NoRetryBackoff))
}

func wordOf(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func decodeAppendAnswer(body []byte, r *raft.AppendEntriesResponse) error {
	d := decoder{rest: body}
	*r = raft.AppendEntriesResponse{Term: d.word(), LastLog: d.word(), Success: d.word() == 1, NoRetryBackoff: d.word() == 1}
	return d.err()
}
