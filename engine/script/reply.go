package script

import (
	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// readValue converts the first of some typed replies.
func (in *Interpreter) readValue(replies []byte) (value lua.Value, rest []byte) {
	m := in.machine
	reply, rest := protocol.CutValue(replies)
	switch {
	case reply.Marker == ':':
		return lua.Number(float64(reply.Number)), rest
	case reply.Number < 0:
		return lua.False, rest
	}
	switch reply.Marker {
	case '$':
		return m.Copy(reply.Text), rest
	case '*':
		table := m.Table(int(reply.Number))
		for range reply.Number {
			value, rest = in.readValue(rest)
			table.Append(value)
		}
		return table.Value(), rest
	case '+':
		return tagged(m, "ok", m.Copy(reply.Text)), rest
	case '-':
		return tagged(m, "err", m.Copy(reply.Text)), rest
	case '_':
		return lua.Nil, rest
	case ',':
		number, _ := m.ParseNumber(lua.Borrow(reply.Text))
		return tagged(m, "double", lua.Number(number)), rest
	case '=':
		verbatim := tagged(m, "string", m.Copy(reply.Text[len("txt:"):]))
		m.Put(verbatim.AsTable(), lua.String("format"), m.Copy(reply.Text[:len("txt")]))
		return tagged(m, "verbatim_string", verbatim), rest
	}
	return in.readEntries(reply.Marker, int(reply.Number), rest)
}

// readEntries converts the content of a map or a set.
func (in *Interpreter) readEntries(kind byte, count int, replies []byte) (value lua.Value, rest []byte) {
	table, tag := in.machine.Table(0), "set"
	if kind == '%' {
		tag = "map"
	}
	for range count {
		var key lua.Value
		key, replies = in.readValue(replies)
		if value = lua.True; kind == '%' {
			value, replies = in.readValue(replies)
		}
		in.machine.Put(table, key, value)
	}
	return tagged(in.machine, tag, table.Value()), replies
}
