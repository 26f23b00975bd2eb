package lua

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// itemsPerStore is how many items of a constructor wait on the stack before they are stored
// together. It must be Lua's number, because it decides whether an item or a field such as [1] = x
// wins when both set the same key.
const itemsPerStore = 50

// A field is one part of a table constructor. A field without a key is called an item.
type field struct{ key, value expression }

func (c *compiler) constructor(e *ast.TableExpr) expression {
	if len(e.Fields) > maxFields {
		panic(compileError("constructor has too many fields"))
	}
	fields, items := make([]field, 0, len(e.Fields)), 0
	var rest func(m *Machine)
	for i, f := range e.Fields {
		switch {
		case f.Key != nil:
			fields = append(fields, field{c.expression(f.Key), c.expression(f.Value)})
		case i == len(e.Fields)-1 && givesList(f.Value):
			rest = c.spread(f.Value)
		default:
			fields = append(fields, field{value: c.expression(f.Value)})
			items++
		}
	}
	at, hasKeys := c.site(roleOperator), len(fields) > items
	return func(m *Machine) Value {
		table := m.Table(items)
		if hasKeys {
			m.fill(at, table, fields, items)
		} else {
			for _, f := range fields {
				table.Append(f.value(m))
			}
		}
		if rest != nil {
			top := m.top
			rest(m)
			m.popToItems(top, table, items)
		}
		return table.Value()
	}
}

// fill sets the fields of a constructor that has keys.
func (m *Machine) fill(at *site, table *Table, fields []field, items int) {
	table.array = slices.Grow(table.array, items)[:items]
	top, stored := m.top, 0
	for _, f := range fields {
		if f.key != nil {
			key, value := f.key(m), f.value(m)
			m.checkKey(at, key)
			m.Put(table, key, value)
			continue
		}
		m.Push(f.value(m))
		if m.top-top == itemsPerStore {
			m.popToItems(top, table, stored)
			stored += itemsPerStore
		}
	}
	m.popToItems(top, table, stored)
}

// popToItems moves the values from a slot on into a table, after its first items.
func (m *Machine) popToItems(slot int, table *Table, after int) {
	m.extend(table, after+m.top-slot)
	copy(table.array[after:], m.stack[slot:m.top])
	m.top = slot
}
