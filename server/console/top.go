package console

import (
	"strconv"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/top"
)

const topShown = 7

type topLists struct {
	Busiest []topEntry `json:"busiest"`
	Denied  []topEntry `json:"denied"`
}

type topEntry struct {
	target
	Count int64 `json:"count"`
	// Cut is set if Key may be only the start of the key.
	Cut bool `json:"cut,omitempty"`
}

func (s session) top() (lists topLists, err error) {
	if lists.Busiest, err = s.topList("rl.top"); err == nil {
		lists.Denied, err = s.topList("rl.top", "denied")
	}
	return lists, err
}

func (s session) topList(words ...string) ([]topEntry, error) {
	reply, err := s.call(0, append(words, "withdb", "count", strconv.Itoa(topShown))...)
	if err != nil {
		return nil, err
	}
	entries := []topEntry{}
	for pair := range reply.ForEach {
		fields := items(pair)
		key := fields[0].Bytes()
		entries = append(entries, topEntry{target: s.targetOf(key, int(fields[2].Int())), Count: fields[1].Int(), Cut: len(key) >= top.MaxKeySize})
	}
	return entries, nil
}

// targetOf names a policy's key by its subject, as the policy's callers do.
func (s session) targetOf(key []byte, db int) target {
	if name, _, subject, ok := policy.ParseKey(key); ok {
		if found := s.policies().Find(name); found != nil {
			return target{Key: keyText(subject), Policy: found.Name, DB: db}
		}
	}
	return target{Key: keyText(key), DB: db}
}
