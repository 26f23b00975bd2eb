package lua

import "math"

const (
	readOnlyMessage = "Attempt to modify a readonly table"
	// maxSparseSlots is the largest index that is always kept in a table's array,
	// with nils in any gap below it. Beyond it, the array grows only at its end.
	maxSparseSlots = 1 << 16
)

// A Table holds the values of small whole keys in an array, and all others as entries.
type Table struct {
	array []Value
	entries
	metatable *Table
	readOnly  bool
}

func (t *Table) empty() {
	t.array, t.metatable = emptied(t.array), nil
	t.list, t.index = emptied(t.list), nil
}

// slotOf returns where in an array a key would be. It is negative for a key that
// is not a whole number above zero.
func slotOf(key Value) int {
	if index := int(key.number()); key.isNumber() && float64(index) == key.number() && index > 0 {
		return index - 1
	}
	return -1
}

// belongsInArray reports whether the key with this slot cannot be among the entries.
func (t *Table) belongsInArray(slot int) bool {
	return slot >= 0 && slot < max(len(t.array), maxSparseSlots)
}

// payForKey pays for comparing or hashing a value.
func (m *Machine) payForKey(value Value) {
	if value.is(KindString) {
		m.Scan(2 * len(value.text()))
	}
}

// Get returns table[key], without metamethods.
func (m *Machine) Get(table *Table, key Value) Value {
	slot := slotOf(key)
	if uint(slot) < uint(len(table.array)) {
		return table.array[slot]
	}
	m.payForKey(key)
	return table.get(key)
}

// Field returns the value of a short name, without metamethods.
func (t *Table) Field(name string) Value { return t.get(String(name)) }

// Item returns table[index], without metamethods.
func (m *Machine) Item(table *Table, index int) Value {
	if uint(index-1) < uint(len(table.array)) {
		return table.array[index-1]
	}
	if !table.HasEntries() || table.belongsInArray(index-1) {
		return Nil
	}
	m.Spend(hashSteps)
	return table.get(Int(index))
}

// HasEntries reports whether a table may have a key outside its array, such as a string.
func (t *Table) HasEntries() bool { return len(t.list) > 0 }

// Append adds an item, which may be nil. The table must have been filled only by Append.
func (t *Table) Append(value Value) { t.array = append(t.array, value) }

// Put sets table[key], without metamethods, in a table that may be changed.
func (m *Machine) Put(table *Table, key, value Value) {
	slot := slotOf(key)
	if table.belongsInArray(slot) {
		m.putSlot(table, slot, value)
		return
	}
	m.Spend(hashSteps)
	m.payForKey(key)
	switch place := table.find(key); {
	case place >= 0:
		table.list[place].value = value
	case value.IsNil():
	case slot == len(table.array):
		m.putSlot(table, slot, value)
	default:
		m.Allocate(entryBytes)
		table.add(key, value)
	}
}

func (m *Machine) putSlot(table *Table, slot int, value Value) {
	size := len(table.array)
	switch {
	case slot < size:
		table.array[slot] = value
	case value.IsNil():
	case slot == size && (size == 0 || size >= maxSparseSlots || !table.array[size-1].IsNil()):
		m.Allocate(slotBytes)
		table.Append(value)
	default:
		// The array ends in an extra nil, so that Length does not take an item beyond a gap for the
		// last one.
		m.extend(table, min(slot+2, maxSparseSlots))
		table.array[slot] = value
	}
}

// extend adds nils to a table's array until it has a size.
func (m *Machine) extend(table *Table, size int) {
	if missing := size - len(table.array); missing > 0 {
		m.Allocate(missing * slotBytes)
		table.array = append(table.array, make([]Value, missing)...)
	}
}

// Length returns #table: an index that is set while the next is not, or 0.
func (m *Machine) Length(table *Table) int {
	set, unset := 0, len(table.array)
	if unset > 0 && !table.array[unset-1].IsNil() {
		if unset < maxSparseSlots {
			return unset
		}
		set, unset = unset, unset+len(table.list)+1
	}
	for unset-set > 1 {
		m.Spend(1)
		if middle := (set + unset) / 2; m.Item(table, middle).IsNil() {
			unset = middle
		} else {
			set = middle
		}
	}
	return set
}

// CheckWritable fails for a table that programs may not change.
func (t *Table) CheckWritable() {
	if t.readOnly {
		Throw(String(readOnlyMessage))
	}
}

// SetMetatable sets the metatable, which may be nil.
func (t *Table) SetMetatable(metatable *Table) {
	t.CheckWritable()
	t.metatable = metatable
}

// Metatable returns a value's metatable, or nil.
func (m *Machine) Metatable(value Value) *Table {
	if table := value.AsTable(); table != nil {
		return table.metatable
	}
	if value.is(KindString) {
		return m.stringMetatable
	}
	return nil
}

// Metafield returns a field of a value's metatable, or nil.
func (m *Machine) Metafield(value Value, name string) Value {
	metatable := m.Metatable(value)
	if metatable == nil {
		return Nil
	}
	m.Spend(lookupSteps)
	return metatable.Field(name)
}

// CheckKey fails for what cannot be a table's key.
func (c Call) CheckKey(key Value) { c.checkKey(builtinSite, key) }

func (m *Machine) checkKey(at *site, key Value) {
	if key.IsNil() {
		m.fail(at, "table index is nil")
	}
	if key.isNumber() && math.IsNaN(key.number()) {
		m.fail(at, "table index is NaN")
	}
}
