package script

import (
	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// readValue converts the first of some typed replies.
func (in *Interpreter) readValue(replies []byte) (value lua.Value, rest []byte) {
	m := in.machine
	marker, number, rest := protocol.CutValue(replies)
	switch {
	case marker == ':':
		return lua.Number(float64(number)), rest
	case number < 0:
		return lua.False, rest
	}
	switch marker {
	case '$':
		return m.Copy(rest[:number]), rest[number:]
	case '*':
		table := m.Table(int(number))
		for range number {
			value, rest = in.readValue(rest)
			table.Append(value)
		}
		return table.Value(), rest
	case '_':
		return lua.Nil, rest
	case '%', '~':
		return in.readEntries(marker, int(number), rest)
	}
	return readTagged(m, marker, rest[:number]), rest[number:]
}

// readTagged converts a reply that has text, and that Lua holds as a table.
func readTagged(m *lua.Machine, marker byte, text []byte) lua.Value {
	switch marker {
	case '+':
		return tagged(m, "ok", m.Copy(text))
	case '-':
		return tagged(m, "err", m.Copy(text))
	case ',':
		number, _ := m.ParseNumber(lua.Borrow(text))
		return tagged(m, "double", lua.Number(number))
	}
	verbatim := tagged(m, "string", m.Copy(text[len("txt:"):]))
	m.Put(verbatim.AsTable(), lua.String("format"), m.Copy(text[:len("txt")]))
	return tagged(m, "verbatim_string", verbatim)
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
		value = lua.True
		if kind == '%' {
			value, replies = in.readValue(replies)
		}
		in.machine.Put(table, key, value)
	}
	return tagged(in.machine, tag, table.Value()), replies
}
