package region

import (
	"bytes"
	"errors"
	"strconv"
	"sync"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

var (
	linkUser   = &access.User{Name: "regions"}
	readReport = []byte("sluice.report")
)

// These start a call of SLUICE.MERGE. A region that runs the first release takes only the first.
const (
	mergeCall          = "*4\r\n$12\r\nSLUICE.MERGE\r\n"
	mergeCallWithFacts = "*5\r\n$12\r\nSLUICE.MERGE\r\n"
)

// appendMerge appends the call that reports a subject's tally and facts, unless they have nothing to tell.
func appendMerge(request, subject []byte, policyName string, totals tally.Stored, facts []byte, mode tally.Mode) (_ []byte, added bool) {
	size, entries := totals.ReportSize(mode)
	switch {
	case len(facts) > 0:
		request = append(request, mergeCallWithFacts...)
	case entries > 0:
		request = append(request, mergeCall...)
	default:
		return request, false
	}
	request = append(appendBulkSize(request, len(subject)), subject...)
	request = append(appendBulkSize(append(request, '\r', '\n'), len(policyName)), policyName...)
	request = totals.AppendReport(appendBulkSize(append(request, '\r', '\n'), size), mode)
	if request = append(request, '\r', '\n'); len(facts) > 0 {
		request = redcon.AppendBulk(request, facts)
	}
	return request, true
}

// appendBulkSize appends the start of a bulk string. Nearly all are short, and need no general formatting.
func appendBulkSize(request []byte, size int) []byte {
	switch {
	case size < 10:
		return append(request, '$', '0'+byte(size), '\r', '\n')
	case size < 100:
		return append(request, '$', '0'+byte(size/10), '0'+byte(size%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(request, '$'), int64(size), 10), '\r', '\n')
}

// A reporter reads this node's tallies, and writes the request that reports them
// to another region. It is reused, so that a report allocates nothing.
type reporter struct {
	request, names, replies []byte
	args                    [chunkSize][2][]byte
	calls                   [][][]byte
	// checked is only loaded to see that a stored tally is well formed.
	checked tally.Tally
}

var idleReporters = sync.Pool{New: func() any { return new(reporter) }}

// readReports fills the request. It returns the keys that it has reported, and those that could not be read.
func (r *reporter) readReports(node Node, keys []string, mode tally.Mode) (reported, unread []string) {
	r.request, reported = r.request[:0], make([]string, 0, len(keys))
	replies := r.read(node, keys)
	for i, key := range keys {
		// A reply is an array of the tally and the facts, or else an error.
		line, rest, _ := bytes.Cut(replies, lineEnd)
		if replies = rest; string(line) != "*2" {
			unread = append(unread, key)
			continue
		}
		totals, rest := cutBulk(rest)
		facts, rest := cutBulk(rest)
		if replies = rest; r.addReport(r.args[i][1], totals, facts, mode) {
			reported = append(reported, key)
		}
	}
	return reported, unread
}

var lineEnd = []byte("\r\n")

// cutBulk reads a bulk string that this node wrote itself, and so needs none of a parser's checks.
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
	r.replies = node.Call(r.replies[:0], linkUser, r.calls...)
	return r.replies
}

func (r *reporter) addReport(key []byte, totals tally.Stored, facts []byte, mode tally.Mode) (added bool) {
	// The receiver judges which entries have expired, since this node's clock may differ.
	const now = 0
	name, _, subject, ok := policy.ParseKey(key)
	if ok && r.checked.Load(totals, now) == nil {
		r.request, added = appendMerge(r.request, subject, string(name), totals, facts, mode)
	}
	return added
}

// scanTallies returns some of the keys that may hold tallies, and the next cursor.
func scanTallies(node Node, policies *policy.Set, cursor string) (keys []string, next string, err error) {
	_, reply := redcon.ReadNextRESP(node.Call(nil, linkUser, bytes.Fields([]byte("scan "+cursor+" count 1024 match "+policy.KeyPrefix+"*"))))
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
