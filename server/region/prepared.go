package region

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// preparedReports are up to chunkSize calls of SLUICE.MERGE, which all links send as they are.
type preparedReports struct {
	request []byte
	// recent has the reports that are not yet in request. Writing each one there would make
	// its call wait for main memory, whereas this small buffer stays in the processor's cache.
	recent []byte
	count  int
	// term is the node's SoleTerm from before the first of them was written.
	term uint64
	// users counts the links that have yet to release them.
	users atomic.Int32
}

var idlePrepared = sync.Pool{New: func() any { return new(preparedReports) }}

func newPreparedReports(term uint64) *preparedReports {
	p, _ := idlePrepared.Get().(*preparedReports)
	p.request, p.count, p.term = p.request[:0], 0, term
	return p
}

func (p *preparedReports) release() {
	if p.users.Add(-1) == 0 {
		idlePrepared.Put(p)
	}
}

func (p *preparedReports) isFull() bool {
	// With this, the bounds on the number of chunks also bound their memory when tallies are large.
	const maxBytes = 128 << 10
	return p.count == chunkSize || len(p.request) >= maxBytes
}

func (p *preparedReports) add(subject []byte, policyName string, totals tally.Stored) {
	const maxRecent = 2 << 10
	var added bool
	if p.recent, added = appendMerge(p.recent, subject, policyName, totals, nil, tally.Ordinary); added {
		p.count++
	}
	if len(p.recent) >= maxRecent {
		p.flush()
	}
}

// flush completes the request. It must come before any link has the reports.
func (p *preparedReports) flush() {
	p.request, p.recent = append(p.request, p.recent...), p.recent[:0]
}

// areCommitted waits for the changes that the reports tell of, and reports whether
// they will last. A report of usage that a failover has undone would count for ever.
func (p *preparedReports) areCommitted(node Node) bool {
	return string(node.Call(nil, linkUser, [][]byte{[]byte("sluice.barrier")})) == ":0\r\n" && node.SoleTerm() == p.term
}

// keys returns the key of each report's record. Only reports that must be sent again need theirs.
func (p *preparedReports) keys() []string {
	keys := make([]string, 0, p.count)
	var key []byte
	for rest := p.request; len(rest) > 0; {
		var subject, name []byte
		subject, rest = cutBulk(bytes.TrimPrefix(rest, []byte(mergeCall)))
		name, rest = cutBulk(rest)
		_, rest = cutBulk(rest)
		key = policy.AppendKey(key[:0], string(name), subject)
		keys = append(keys, string(key))
	}
	return keys
}
