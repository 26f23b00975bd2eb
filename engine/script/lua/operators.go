package lua

import (
	"fmt"
	"math"
	"strings"
)

// This file implements Lua's operators in full, with conversions, metamethods and errors. The
// compiled closures handle the most common operands themselves, and come here for the rest.

// maxDelegations bounds a chain of __index or __newindex tables.
const maxDelegations = 16

// Index returns object[key] for a builtin.
func (m *Machine) Index(object, key Value) Value { return m.index(builtinSite, object, key) }

func (m *Machine) index(at *site, object, key Value) Value {
	from := at.operands[0]
	for range maxDelegations {
		table := object.AsTable()
		if table != nil {
			if value := m.Get(table, key); table.metatable == nil || !value.IsNil() {
				return value
			}
		}
		switch handler := m.Metafield(object, "__index"); {
		case handler.is(KindFunction):
			return m.invoke(at, handler, object, key)
		case !handler.IsNil():
			object, from = handler, variable{}
		case table == nil:
			m.failOperand(at, "index", from, object)
		default:
			return Nil
		}
	}
	m.fail(at, "loop in gettable")
	return Nil
}

// assign does object[key] = value.
func (m *Machine) assign(at *site, object, key, value Value) {
	from := at.operands[0]
	for range maxDelegations {
		table := object.AsTable()
		if table == nil {
			m.failOperand(at, "index", from, object)
			return
		}
		if table.readOnly {
			m.fail(at, readOnlyMessage)
		}
		handler := m.Metafield(object, "__newindex")
		if handler.IsNil() || !m.Get(table, key).IsNil() {
			m.checkKey(at, key)
			m.Put(table, key, value)
			return
		}
		if handler.is(KindFunction) {
			m.invoke(at, handler, object, key, value)
			return
		}
		object, from = handler, variable{}
	}
	m.fail(at, "loop in settable")
}

// An operator is the sign of an arithmetic operation.
type operator byte

// negation is the operator of unary minus.
const negation operator = 'n'

var arithmeticEvents = [...]string{
	'+': "__add", '-': "__sub", '*': "__mul", '/': "__div", '%': "__mod", '^': "__pow", negation: "__unm",
}

// apply computes a binary operator. It leaves out negation and powers, so that it is small enough
// to be inlined.
func (o operator) apply(a, b float64) float64 {
	switch o {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	}
	// The conversion keeps the compiler from using a fused multiply-add, which would round
	// differently.
	return a - float64(math.Floor(a/b)*b)
}

func (m *Machine) arithmetic(at *site, o operator, left, right Value) Value {
	const powerSteps = 2 * callSteps
	m.Spend(callSteps)
	a, leftFits := m.ToNumber(left)
	b, rightFits := m.ToNumber(right)
	switch {
	case !leftFits || !rightFits:
		return m.callMetamethod(at, arithmeticEvents[o], "perform arithmetic on", leftFits, left, right)
	case o == negation:
		return Number(-a)
	case o == '^':
		m.Spend(powerSteps)
		return Number(math.Pow(a, b))
	}
	return Number(o.apply(a, b))
}

// callMetamethod applies an operator through a metamethod of its operands. If neither has one, it
// raises an error about the first operand of the wrong type.
func (m *Machine) callMetamethod(at *site, event, action string, leftFits bool, left, right Value) Value {
	for _, operand := range [...]Value{left, right} {
		if handler := m.Metafield(operand, event); !handler.IsNil() {
			return m.invoke(at, handler, left, right)
		}
	}
	if leftFits {
		m.failOperand(at, action, at.operands[1], right)
	}
	m.failOperand(at, action, at.operands[0], left)
	return Nil
}

func (m *Machine) length(at *site, value Value) Value {
	if table := value.AsTable(); table != nil {
		return Int(m.Length(table))
	}
	text, isString := value.AsString()
	if !isString {
		m.failOperand(at, "get length of", at.operands[0], value)
	}
	return Int(len(text))
}

// concatenate joins the values from a slot on, and takes them off the stack. It
// goes from the right, and joins each run of strings and numbers at once. There
// is a site for each operator.
func (m *Machine) concatenate(sites []*site, slot int) Value {
	for m.top-slot > 1 {
		first := m.top
		for first > slot && m.stack[first-1].IsText() {
			first--
		}
		var joined Value
		if m.top-first > 1 {
			joined = m.join(m.stack[first:m.top])
		} else {
			first = m.top - 2
			left, right := m.stack[first], m.stack[first+1]
			joined = m.callMetamethod(sites[first-slot], "__concat", "concatenate", left.IsText(), left, right)
		}
		m.stack[first], m.top = joined, first+1
	}
	m.top = slot
	return m.stack[slot]
}

func (m *Machine) join(parts []Value) Value {
	m.Spend(callSteps * (len(parts) - 1))
	size := 0
	for _, part := range parts {
		if part.isNumber() {
			size += maxNumberSize
		} else {
			size += len(part.text())
		}
	}
	joined := m.Room(size)
	for _, part := range parts {
		if part.isNumber() {
			joined = AppendNumber(joined, part.number(), Digits)
		} else {
			joined = append(joined, part.text()...)
		}
	}
	return String(Borrow(joined))
}

// RawEqual is Lua's == without metamethods.
func (m *Machine) RawEqual(a, b Value) bool {
	if a.isNumber() && b.isNumber() {
		return a.number() == b.number()
	}
	if a.bits == b.bits {
		m.payForKey(a)
	}
	return a.isSameKey(b)
}

func (m *Machine) equal(at *site, a, b Value) bool {
	if a.is(KindTable) && b.is(KindTable) && a != b {
		truth, _ := m.compareByHandler(at, "__eq", a, b)
		return truth
	}
	return m.RawEqual(a, b)
}

// compareByHandler asks the metamethod of a comparison, if both operands have the same one.
func (m *Machine) compareByHandler(at *site, event string, a, b Value) (truth, found bool) {
	handler := m.Metafield(a, event)
	if handler.IsNil() || !m.RawEqual(handler, m.Metafield(b, event)) {
		return false, false
	}
	return m.invoke(at, handler, a, b).IsTrue(), true
}

// Less returns a < b for a builtin.
func (m *Machine) Less(a, b Value) bool { return m.less(builtinSite, a, b, false) }

// less returns a < b, or a <= b.
func (m *Machine) less(at *site, a, b Value, orEqual bool) bool {
	switch kind := a.Kind(); {
	case kind != b.Kind():
		m.fail(at, fmt.Sprintf("attempt to compare %s with %s", kind, b.Kind()))
	case kind == KindNumber:
		return a.number() < b.number() || orEqual && a.number() == b.number()
	case kind == KindString:
		m.Scan(2 * min(len(a.text()), len(b.text())))
		order := strings.Compare(a.text(), b.text())
		return order < 0 || orEqual && order == 0
	case orEqual:
		if truth, found := m.compareByHandler(at, "__le", a, b); found {
			return truth
		}
		a, b = b, a // without __le, Lua asks for not (b < a)
	}
	truth, found := m.compareByHandler(at, "__lt", a, b)
	if !found {
		m.fail(at, fmt.Sprintf("attempt to compare two %s values", a.Kind()))
	}
	return truth != orEqual
}
