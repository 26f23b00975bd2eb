package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// An InfoSection is a titled part of INFO's reply.
type InfoSection struct {
	Title  string
	Fields []Field
}

// A Field is a named fact about the server.
type Field struct{ Name, Value string }

const (
	keyspaceTitle  = "Keyspace"
	keyspaceFormat = "keys=%d,expires=%d,avg_ttl=0"
)

// keyCounts has the counts of each database.
type keyCounts [keyspace.Databases]struct{ keys, expiring int }

func info(c *Context) error {
	// A script or transaction in one of several groups would count only that group's keys.
	if !c.Shards.Whole() && !c.Session.isPart {
		c.replyInfo(nil)
		return nil
	}
	var counts keyCounts
	for db := range counts {
		counts[db].keys, counts[db].expiring = c.countKeys(db)
	}
	c.replyInfo(&counts)
	return nil
}

// spreadInfo describes this node, with the keyspace of the whole cluster. Clients
// and monitors need the rest even while a group is down, so that section is then
// left out, unless it is all that was asked for.
func spreadInfo(c *Context) error {
	if !c.asksForSection(keyspaceTitle) {
		c.replyInfo(nil)
		return nil
	}
	replies, err := c.broadcast(newCall("info", []byte(keyspaceTitle)))
	if err == nil {
		c.replyInfo(sumKeyCounts(replies))
	} else if len(c.args) != 2 || !is(c.args[1], "keyspace") {
		c.replyInfo(nil)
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

func (c *Context) asksForSection(title string) bool {
	title = strings.ToLower(title)
	return len(c.args) == 1 || slices.ContainsFunc(c.args[1:], func(arg []byte) bool {
		return is(arg, title) || is(arg, "all") || is(arg, "default") || is(arg, "everything")
	})
}

// replyInfo leaves out the keyspace if counts is nil, or if they would tell a user of others' keys.
func (c *Context) replyInfo(counts *keyCounts) {
	sections := c.Host.Info()
	if counts != nil && c.scope() == nil {
		keys := InfoSection{Title: keyspaceTitle}
		for db, count := range counts {
			if count.keys > 0 {
				keys.Fields = append(keys.Fields, Field{fmt.Sprint("db", db), fmt.Sprintf(keyspaceFormat, count.keys, count.expiring)})
			}
		}
		sections = append(sections, keys)
	}
	var text strings.Builder
	for _, section := range sections {
		if !c.asksForSection(section.Title) {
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
