package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

const (
	keyspaceTitle  = "Keyspace"
	keyspaceFormat = "keys=%d,expires=%d,avg_ttl=0"
)

// keyCounts has the counts of each database.
type keyCounts [keyspace.Databases]struct{ keys, expiring int }

func info(c *command.Context) error {
	// A script or transaction in one of several groups would count only that group's keys.
	if !c.Shards.Whole() && !c.Session.IsPart {
		replyInfo(c, nil)
		return nil
	}
	var counts keyCounts
	for db := range counts {
		counts[db].keys, counts[db].expiring = c.CountKeys(db)
	}
	replyInfo(c, &counts)
	return nil
}

// spreadInfo describes this node, with the keyspace of the whole cluster. Clients
// and monitors need the rest even while a group is down, so that section is then
// left out, unless it is all that was asked for.
func spreadInfo(c *command.Context) error {
	if !asksForSection(c, keyspaceTitle) {
		replyInfo(c, nil)
		return nil
	}
	replies, err := c.Broadcast(c.Table.NewCall("info", []byte(keyspaceTitle)))
	if err == nil {
		replyInfo(c, sumKeyCounts(replies))
	} else if len(c.Args) != 2 || !command.IsWord(c.Args[1], "keyspace") {
		replyInfo(c, nil)
		err = nil
	}
	return err
}

func sumKeyCounts(replies []redcon.RESP) *keyCounts {
	var counts keyCounts
	for _, reply := range replies {
		for line := range strings.Lines(reply.String()) {
			var db, keys, expiring int
			if _, err := fmt.Sscanf(line, "db%d:"+keyspaceFormat, &db, &keys, &expiring); err == nil {
				counts[db].keys += keys
				counts[db].expiring += expiring
			}
		}
	}
	return &counts
}

func asksForSection(c *command.Context, title string) bool {
	title = strings.ToLower(title)
	return len(c.Args) == 1 || slices.ContainsFunc(c.Args[1:], func(arg []byte) bool {
		return command.IsWord(arg, title) || command.IsWord(arg, "all") || command.IsWord(arg, "default") || command.IsWord(arg, "everything")
	})
}

// replyInfo leaves out the keyspace if counts is nil, or if they would tell a user of others' keys.
func replyInfo(c *command.Context, counts *keyCounts) {
	sections := c.Host.Info()
	if counts != nil && c.Scope() == nil {
		keys := command.InfoSection{Title: keyspaceTitle}
		for db, count := range counts {
			if count.keys > 0 {
				keys.Fields = append(keys.Fields, command.Field{Name: fmt.Sprint("db", db), Value: fmt.Sprintf(keyspaceFormat, count.keys, count.expiring)})
			}
		}
		sections = append(sections, keys)
	}
	var text strings.Builder
	for _, section := range sections {
		if !asksForSection(c, section.Title) {
			continue
		}
		if text.Len() > 0 {
			text.WriteString("\r\n")
		}
		fmt.Fprintf(&text, "# %s\r\n", section.Title)
		for _, field := range section.Fields {
			fmt.Fprintf(&text, "%s:%s\r\n", field.Name, field.Value)
		}
	}
	c.Reply.Text(text.String())
}
