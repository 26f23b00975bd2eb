package command

import "github.com/sluicedb/sluice/protocol"

// ReplyStrings writes strings into an array or map that has been started.
func (c *Context) ReplyStrings(texts ...string) {
	for _, text := range texts {
		c.Reply.String(text)
	}
}

const maxIntegerSize = len("-9223372036854775808")

// FormatInt returns the decimal digits of a number. They are valid until the next call.
func (c *Context) FormatInt(value int64) []byte { return protocol.AppendInt(c.digits[:0], value) }

// ReplyAll writes an array of bulk strings.
func (c *Context) ReplyAll(items [][]byte) {
	c.Reply.Array(len(items))
	for _, item := range items {
		c.Reply.Bulk(item)
	}
}
