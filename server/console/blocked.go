package console

import (
	"strconv"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// One request looks at about keysPerCall keys at a time, so that it holds up no decision
// for long, and ends after maxCalls, so that an open console takes little of a core.
const keysPerCall, maxCalls, maxBlockedEntries = 2000, 25, 1000

// A blockedSearch has the cursor of RL.BLOCKED for each database that is not finished. With none, it starts on all.
type blockedSearch struct {
	Cursors map[int]string `json:"cursors"`
}

type blockedPage struct {
	blockedSearch
	Entries []blockedEntry `json:"entries"`
}

type blockedEntry struct {
	target
	BlockedMillis int64 `json:"blocked_ms"`
}

func (s session) blocked(search blockedSearch) (blockedPage, error) {
	page := blockedPage{search, []blockedEntry{}}
	if len(page.Cursors) == 0 {
		page.Cursors = make(map[int]string)
		for db := range keyspace.Databases {
			page.Cursors[db] = "0"
		}
	}
	for range maxCalls {
		if len(page.Cursors) == 0 || len(page.Entries) >= maxBlockedEntries {
			break
		}
		if err := s.searchOn(&page); err != nil {
			return page, err
		}
	}
	return page, nil
}

// searchOn takes a step in each database. They share a batch, and so one commit.
func (s session) searchOn(page *blockedPage) error {
	var databases []int
	var calls [][]string
	for db, cursor := range page.Cursors {
		databases = append(databases, db)
		calls = append(calls, []string{"select", strconv.Itoa(db)}, []string{"rl.blocked", cursor, "count", strconv.Itoa(keysPerCall)})
	}
	outcomes, err := s.run(0, calls...)
	if err != nil {
		return err
	}
	for i, db := range databases {
		reply := items(replyOf(outcomes[2*i+1]))
		if page.Cursors[db] = reply[0].String(); page.Cursors[db] == "0" {
			delete(page.Cursors, db)
		}
		for entry := range reply[1].ForEach {
			fields := items(entry)
			page.Entries = append(page.Entries, blockedEntry{target{keyText(fields[0].String()), fields[1].String(), db}, fields[2].Int()})
		}
	}
	return nil
}
