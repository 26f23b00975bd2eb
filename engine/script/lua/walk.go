package lua

import "iter"

// The iterators that pairs and ipairs return. A for loop knows them, and walks
// the table itself instead of calling them.
var (
	// NextEntry is Lua's next. The array comes first, then the other keys in the
	// order in which they were added.
	NextEntry = Builtin(nextEntry)
	NextItem  = Builtin(nextItem)
)

func nextEntry(c Call) int {
	table, key := c.TableArg(1), c.Arg(2)
	var from cursor
	if slot := slotOf(key); table.belongsInArray(slot) {
		from.slot = slot + 1
	} else if !key.IsNil() {
		c.payForKey(key)
		from.place = table.find(key) + 1
		if from.place == 0 {
			return Throw(String("invalid key to 'next'"))
		}
	}
	key, value := c.advance(table, &from)
	if key.IsNil() {
		return c.Return(key)
	}
	return c.Return(key, value)
}

func nextItem(c Call) int {
	index := c.Int(2) + 1
	if item := c.Item(c.TableArg(1), index); !item.IsNil() {
		return c.Return(Int(index), item)
	}
	return 0
}

// A cursor is how far a walk has come in a table's array, and in its entries.
type cursor struct{ slot, place int }

// advance returns the next key and its value, or nil at the end.
func (m *Machine) advance(table *Table, at *cursor) (key, value Value) {
	for at.place == 0 && at.slot < len(table.array) {
		m.Spend(1)
		value = table.array[at.slot]
		at.slot++
		if !value.IsNil() {
			return Int(at.slot), value
		}
	}
	for at.place < len(table.list) {
		m.Spend(1)
		next := table.list[at.place]
		at.place++
		if !next.value.IsNil() {
			return next.key, next.value
		}
	}
	return Nil, Nil
}

// Entries returns an iterator over a table, in the order of next.
func (m *Machine) Entries(table *Table) iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		for at := (cursor{}); ; {
			if key, value := m.advance(table, &at); key.IsNil() || !yield(key, value) {
				return
			}
		}
	}
}
