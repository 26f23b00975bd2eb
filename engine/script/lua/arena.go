package lua

// An arena has room for the tables and strings of a typical run, which then
// leaves no garbage. A larger run goes on in the heap.
type arena struct {
	tableCount, byteCount int

	tables [32]Table
	bytes  [8 << 10]byte
}

func (a *arena) reset() {
	for i := range a.tableCount {
		a.tables[i].empty()
	}
	a.tableCount, a.byteCount = 0, 0
}

// emptied clears a slice and keeps its capacity for the next run, unless that is unusually large.
func emptied[Item any](items []Item) []Item {
	const maxKeptItems = 1024
	if cap(items) > maxKeptItems {
		return nil
	}
	clear(items)
	return items[:0]
}

// Copy copies text into a string value, and charges the budget for it.
func (m *Machine) Copy(text []byte) Value { return String(Borrow(append(m.Room(len(text)), text...))) }

// Room returns an empty buffer of this capacity, and charges the budget for it. The buffer is valid
// until the run ends.
func (m *Machine) Room(size int) []byte {
	m.Allocate(size)
	a := &m.arena
	start := a.byteCount
	if size > len(a.bytes)-start {
		return make([]byte, 0, size)
	}
	a.byteCount += size
	return a.bytes[start:start:a.byteCount]
}

// Table returns a new table with room for this many calls of Append, and charges the budget for it.
func (m *Machine) Table(slots int) *Table {
	m.Allocate(tableBytes + slots*slotBytes)
	var table *Table
	if a := &m.arena; a.tableCount < len(a.tables) {
		table = &a.tables[a.tableCount]
		a.tableCount++
	} else {
		table = new(Table)
	}
	if cap(table.array) < slots {
		table.array = make([]Value, 0, slots)
	}
	return table
}

// A Builder puts a string together, and pays as it grows.
type Builder struct {
	machine *Machine
	bytes   []byte
}

// Builder returns an empty builder.
func (m *Machine) Builder() Builder { return Builder{machine: m} }

// Add appends text.
func (b *Builder) Add(text string) {
	const firstSize = 64
	if size := len(b.bytes) + len(text); size > cap(b.bytes) {
		b.bytes = append(b.machine.Room(max(size, 2*cap(b.bytes), firstSize)), b.bytes...)
	}
	b.bytes = append(b.bytes, text...)
}

// AddByte appends one byte.
func (b *Builder) AddByte(char byte) { b.Add(Borrow([]byte{char})) }

// Len returns the length so far.
func (b *Builder) Len() int { return len(b.bytes) }

// Value returns the string so far.
func (b *Builder) Value() Value { return String(Borrow(b.bytes)) }
