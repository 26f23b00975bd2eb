package library

import (
	"sort"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// itemSteps is the price of moving, joining or converting one item.
const itemSteps = 4

func openTable(m *lua.Machine) {
	m.Library("table", lua.Builtins{
		"concat":   joinItems,
		"foreach":  forEachEntry,
		"foreachi": forEachItem,
		"getn":     func(c call) int { return c.ReturnInt(c.Length(c.TableArg(1))) },
		"insert":   insertItem,
		"maxn":     largestIndex,
		"remove":   removeItem,
		"setn":     func(c call) int { return c.Fail("'setn' is obsolete") },
		"sort":     sortItems,
	})
}

func writableTable(c call) (table *lua.Table, length int) {
	table = c.TableArg(1)
	table.CheckWritable()
	return table, c.Length(table)
}

func putItem(c call, table *lua.Table, index int, item lua.Value) {
	c.Spend(itemSteps)
	c.Put(table, lua.Int(index), item)
}

func insertItem(c call) int {
	table, length := writableTable(c)
	index := length + 1
	switch c.Count() {
	case 2:
	case 3:
		index = c.Int(2)
	default:
		return c.Fail("wrong number of arguments to 'insert'")
	}
	for from := length; from >= index; from-- {
		putItem(c, table, from+1, c.Item(table, from))
	}
	putItem(c, table, index, c.Last())
	return 0
}

func removeItem(c call) int {
	table, length := writableTable(c)
	index := c.IntOr(2, length)
	if index < 1 || index > length {
		return 0
	}
	removed := c.Item(table, index)
	for ; index < length; index++ {
		putItem(c, table, index, c.Item(table, index+1))
	}
	putItem(c, table, length, lua.Nil)
	return c.Return(removed)
}

func joinItems(c call) int {
	table, separator, joined := c.TableArg(1), c.TextOr(2, ""), c.Builder()
	for index, last := c.IntOr(3, 1), c.IntOr(4, c.Length(table)); index <= last; index++ {
		c.Spend(itemSteps)
		item := c.Item(table, index)
		text, ok := c.ToText(item)
		if !ok {
			return c.Fail("invalid value (%s) at index %d in table for 'concat'", item.Kind(), index)
		}
		joined.Add(text)
		if index < last {
			joined.Add(separator)
		}
	}
	return c.Return(joined.Value())
}

func largestIndex(c call) int {
	var largest float64
	for key := range c.Entries(c.TableArg(1)) {
		if index, ok := key.AsNumber(); ok {
			largest = max(largest, index)
		}
	}
	return c.ReturnFloat(largest)
}

func forEachEntry(c call) int {
	table, visit := c.TableArg(1), c.FunctionArg(2)
	for key, value := range c.Entries(table) {
		if result := c.Invoke(visit, key, value); !result.IsNil() {
			return c.Return(result)
		}
	}
	return 0
}

func forEachItem(c call) int {
	table, visit := c.TableArg(1), c.FunctionArg(2)
	for i := range c.Length(table) {
		if result := c.Invoke(visit, lua.Int(i+1), c.Item(table, i+1)); !result.IsNil() {
			return c.Return(result)
		}
	}
	return 0
}

func sortItems(c call) int {
	const valueBytes = 16
	table, length := writableTable(c)
	less := func(a, b lua.Value) bool {
		c.Spend(itemSteps)
		return c.Less(a, b)
	}
	if !c.Arg(2).IsNil() {
		order := c.FunctionArg(2)
		less = func(a, b lua.Value) bool { return c.Invoke(order, a, b).IsTrue() }
	}
	c.Allocate(length * valueBytes)
	items := make([]lua.Value, length)
	for i := range items {
		items[i] = c.Item(table, i+1)
	}
	sort.Slice(items, func(i, j int) bool { return less(items[i], items[j]) })
	for i, item := range items {
		putItem(c, table, i+1, item)
	}
	return 0
}
