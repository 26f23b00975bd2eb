package region

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/protocol"
)

var (
	reader     = &access.User{Name: "regions"}
	readReport = []byte("sluice.report")
	// A region that runs the first release takes only the first of these.
	mergeCall          = redcon.AppendBulkString(redcon.AppendArray(nil, 4), "SLUICE.MERGE")
	mergeCallWithFacts = redcon.AppendBulkString(redcon.AppendArray(nil, 5), "SLUICE.MERGE")
)

// A reporter reads this node's tallies, and words them as another region's
// requests. It keeps its buffers, for there are very many.
type reporter struct {
	request protocol.Writer

	names, replies, report []byte
	args                   [chunkSize][2][]byte
	calls                  [][][]byte
	tally                  tally.Tally
}

var idleReporters = sync.Pool{New: func() any { return new(reporter) }}

// addReports adds to the request those of a flight's tallies that have something to tell.
func (r *reporter) addReports(node Node, f *flight) (reported, unread []string) {
	reported = make([]string, 0, len(f.keys))
	replies := r.read(node, f.keys)
	for i, key := range f.keys {
		// A reply is an array of the tally and the facts, or else an error.
		line, rest, _ := bytes.Cut(replies, lineEnd)
		if replies = rest; string(line) != "*2" {
			unread = append(unread, key)
			continue
		}
		stored, rest := cutBulk(rest)
		facts, rest := cutBulk(rest)
		if replies = rest; r.addReport(r.args[i][1], stored, facts, f.mark) {
			reported = append(reported, key)
		}
	}
	return reported, unread
}

var lineEnd = []byte("\r\n")

// cutBulk reads a bulk string of this node's own making, which needs none of a parser's checks.
func cutBulk(replies []byte) (text, rest []byte) {
	size, at := 0, len("$")
	for ; replies[at] != '\r'; at++ {
		size = 10*size + int(replies[at]-'0')
	}
	at += len(lineEnd)
	return replies[at : at+size], replies[at+size+len(lineEnd):]
}

// read returns the replies of SLUICE.REPORT for each key.
func (r *reporter) read(node Node, keys []string) []byte {
	if len(keys) == 0 {
		return nil
	}
	r.names, r.calls = r.names[:0], r.calls[:0]
	for i, key := range keys {
		start := len(r.names)
		r.names = append(r.names, key...)
		r.args[i][0], r.args[i][1] = readReport, r.names[start:]
		r.calls = append(r.calls, r.args[i][:])
	}
	r.replies = node.Call(r.replies[:0], reader, r.calls...)
	return r.replies
}

func (r *reporter) addReport(key, stored, facts []byte, mark uint64) (added bool) {
	// The tally's own clock may be behind the wall clock, so the receiver judges what is old.
	const now = 0
	name, _, subject, ok := policy.ParseKey(key)
	if !ok || r.tally.Load(stored, now) != nil {
		return false
	}
	if r.tally.Report(mark); len(r.tally.Entries) == 0 && len(facts) == 0 {
		return false
	}
	r.report = slices.Grow(r.report[:0], r.tally.Size())[:r.tally.Size()]
	r.tally.CopyTo(r.report)
	call := mergeCall
	if len(facts) > 0 {
		call = mergeCallWithFacts
	}
	r.request.Buffer = append(r.request.Buffer, call...)
	r.request.Bulk(subject)
	r.request.Bulk(name)
	if r.request.Bulk(r.report); len(facts) > 0 {
		r.request.Bulk(facts)
	}
	return true
}

// scanTallies returns some of the keys that may hold tallies, and the next cursor.
func scanTallies(node Node, policies *policy.Set, cursor string) (keys []string, next string, err error) {
	_, reply := redcon.ReadNextRESP(node.Call(nil, reader, bytes.Fields([]byte("scan "+cursor+" count 1024 match "+policy.KeyPrefix+"*"))))
	if reply.Type != redcon.Array {
		return nil, cursor, errors.New(reply.String())
	}
	size, first := redcon.ReadNextRESP(reply.Data)
	_, found := redcon.ReadNextRESP(reply.Data[size:])
	for key := range found.ForEach {
		name, part, _, ok := policy.ParseKey(key.Data)
		if p := policies.Find(name); ok && p != nil && p.Global && (len(part) == 0 || string(part) == tally.Part) {
			keys = append(keys, key.String())
		}
	}
	return keys, first.String(), nil
}
