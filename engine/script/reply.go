package script

import (
	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// readValue converts the first of some replies, which the node itself wrote.
func (in *Interpreter) readValue(replies []byte) (value lua.Value, rest []byte) {
	const lineEnd = len("\r\n")
	m, end := in.machine, 1
	for replies[end] != '\r' {
		end++
	}
	kind, line, rest := replies[0], replies[1:end], replies[end+lineEnd:]
	switch kind {
	case '+':
		return tagged(m, "ok", m.Copy(line)), rest
	case '-':
		return tagged(m, "err", m.Copy(line)), rest
	case '_':
		return lua.Nil, rest
	case ',':
		number, _ := m.ParseNumber(lua.Borrow(line))
		return tagged(m, "double", lua.Number(number)), rest
	}
	number, _ := protocol.ParseInt(line)
	size := int(number)
	switch {
	case kind == ':':
		return lua.Number(float64(number)), rest
	case size < 0:
		return lua.False, rest
	case kind == '$':
		return m.Copy(rest[:size]), rest[size+lineEnd:]
	case kind == '=':
		verbatim := tagged(m, "string", m.Copy(rest[len("txt:"):size]))
		m.Put(verbatim.AsTable(), lua.String("format"), m.Copy(rest[:len("txt")]))
		return tagged(m, "verbatim_string", verbatim), rest[size+lineEnd:]
	case kind == '*':
		table := m.Table(size)
		for range size {
			value, rest = in.readValue(rest)
			table.Append(value)
		}
		return table.Value(), rest
	}
	return in.readEntries(kind, size, rest)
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
