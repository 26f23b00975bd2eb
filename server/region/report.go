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
	request []byte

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
		size, reply := redcon.ReadNextRESP(replies)
		replies = replies[size:]
		switch {
		case size == 0 || reply.Type == redcon.Error:
			unread = append(unread, key)
		case r.addReport(r.args[i][1], reply.Data, f.mark):
			reported = append(reported, key)
		}
	}
	return reported, unread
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

// addReport takes the items of a reply of SLUICE.REPORT.
func (r *reporter) addReport(key, items []byte, mark uint64) (added bool) {
	// The tally's own clock may be behind the wall clock, so the receiver judges what is old.
	const now = 0
	size, stored := redcon.ReadNextRESP(items)
	_, facts := redcon.ReadNextRESP(items[size:])
	name, _, subject, ok := policy.ParseKey(key)
	if !ok || r.tally.Load(stored.Data, now) != nil {
		return false
	}
	if r.tally.Report(mark); len(r.tally.Entries) == 0 && len(facts.Data) == 0 {
		return false
	}
	r.report = slices.Grow(r.report[:0], r.tally.Size())[:r.tally.Size()]
	r.tally.CopyTo(r.report)
	call := mergeCall
	if len(facts.Data) > 0 {
		call = mergeCallWithFacts
	}
	r.request = redcon.AppendBulk(redcon.AppendBulk(redcon.AppendBulk(append(r.request, call...), subject), name), r.report)
	if len(facts.Data) > 0 {
		r.request = append(r.request, facts.Raw...)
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
