package script

import (
	"fmt"
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

const (
	// maxResultDepth bounds the nesting of a result, which may contain itself.
	maxResultDepth = 1000
	// valueBytes is charged for each value in addition to its text, to cover its framing and the
	// time to write it.
	valueBytes = 64
)

var tooDeep = lua.String(fmt.Sprintf("a script's result may be nested at most %d deep", maxResultDepth))

// writeValue writes a script's result as its reply.
func (in *Interpreter) writeValue(value lua.Value, depth int) {
	reply := in.run.Reply
	in.machine.Allocate(valueBytes)
	switch value.Kind() {
	case lua.KindNumber:
		number, _ := value.AsNumber()
		reply.Int(lua.Truncate(number))
	case lua.KindString:
		reply.String(in.chargeText(value.String()))
	case lua.KindBoolean:
		in.writeBool(value.IsTrue())
	case lua.KindTable:
		if depth == maxResultDepth {
			lua.Throw(tooDeep)
		}
		if table := value.AsTable(); !table.HasEntries() || !in.writeTagged(table, depth+1) {
			in.writeArray(table, depth+1)
		}
	default:
		reply.Null()
	}
}

// chargeText pays for putting text in the reply, and returns the text. The cost is doubled because
// the reply's buffer grows by copying.
func (in *Interpreter) chargeText(text string) string {
	in.machine.Allocate(2 * len(text))
	return text
}

func (in *Interpreter) writeBool(value bool) {
	switch reply := in.run.Reply; {
	case in.resp3 && reply.RESP3 && value:
		reply.Buffer = append(reply.Buffer, "#t\r\n"...)
	case in.resp3 && reply.RESP3:
		reply.Buffer = append(reply.Buffer, "#f\r\n"...)
	case in.resp3 || value:
		reply.Flag(value)
	default:
		reply.Null()
	}
}

func (in *Interpreter) writeArray(table *lua.Table, depth int) {
	length := 0
	for !in.machine.Item(table, length+1).IsNil() {
		length++
	}
	in.machine.Spend(length)
	in.run.Reply.Array(length)
	for i := range length {
		in.writeValue(in.machine.Item(table, i+1), depth)
	}
}

// writeTagged writes a table such as {ok = "OK"}, and reports whether it was one.
func (in *Interpreter) writeTagged(table *lua.Table, depth int) bool {
	const lookupSteps = 20
	in.machine.Spend(lookupSteps)
	reply := in.run.Reply
	if message, ok := table.Field("err").AsString(); ok {
		reply.Error(strings.TrimRight(lua.CString(in.chargeText(message)), "\r\n"))
	} else if status, ok := table.Field("ok").AsString(); ok {
		reply.Status(lua.CString(in.chargeText(status)))
	} else if number, ok := table.Field("double").AsNumber(); ok {
		reply.Double(number)
	} else if digits, ok := table.Field("big_number").AsString(); ok {
		in.writeBigNumber(in.chargeText(digits))
	} else if format, text, ok := verbatimParts(table); ok {
		in.writeVerbatim(format, in.chargeText(text))
	} else if entries := table.Field("map").AsTable(); entries != nil {
		in.writeEntries(entries, true, depth)
	} else if members := table.Field("set").AsTable(); members != nil {
		in.writeEntries(members, false, depth)
	} else {
		return false
	}
	return true
}

func (in *Interpreter) writeBigNumber(digits string) {
	digits = protocol.OneLine(digits)
	if reply := in.run.Reply; reply.RESP3 {
		reply.Buffer = fmt.Appendf(reply.Buffer, "(%s\r\n", digits)
	} else {
		reply.String(digits)
	}
}

func verbatimParts(table *lua.Table) (format, text string, ok bool) {
	verbatim := table.Field("verbatim_string").AsTable()
	if verbatim == nil {
		return "", "", false
	}
	format, hasFormat := verbatim.Field("format").AsString()
	text, hasText := verbatim.Field("string").AsString()
	return format, text, hasFormat && hasText
}

func (in *Interpreter) writeVerbatim(format, text string) {
	prefix := []byte("   :")
	copy(prefix[:len("txt")], format)
	if reply := in.run.Reply; reply.RESP3 {
		reply.Buffer = fmt.Appendf(reply.Buffer, "=%d\r\n%s%s\r\n", len(prefix)+len(text), prefix, text)
	} else {
		reply.String(text)
	}
}

func (in *Interpreter) writeEntries(table *lua.Table, withValues bool, depth int) {
	count := 0
	for range in.machine.Entries(table) {
		count++
	}
	if withValues {
		in.run.Reply.Map(count)
	} else {
		in.run.Reply.Set(count)
	}
	for key, value := range in.machine.Entries(table) {
		in.writeValue(key, depth)
		if withValues {
			in.writeValue(value, depth)
		}
	}
}
