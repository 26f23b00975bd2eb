package lua

import (
	"slices"
	"strconv"
)

// A site is a place in the source that can call a function or raise an error.
type site struct {
	// source is the name of the program.
	source *string
	line   int32
	role   role
	// levels is how deep the site is nested in its function.
	levels int
	// operands name the variables that the site works on, for its errors.
	operands [2]variable
}

// A role says what happens at a site.
type role uint8

const (
	// roleOperator calls only metamethods.
	roleOperator role = iota
	roleIterator
	roleCall
	// roleCallStatement is a call whose results are dropped.
	roleCallStatement
)

// builtinSite stands for the Go code of any builtin. It has no position.
var builtinSite = &site{levels: 4}

// position returns "name:line", or "" for a site outside the source.
func (s *site) position() string {
	if s.source == nil {
		return ""
	}
	return *s.source + ":" + strconv.Itoa(int(s.line))
}

func (s *site) isCall() bool { return s.role == roleCall || s.role == roleCallStatement }

// callee names the function that the site calls, as Lua does.
func (s *site) callee() variable {
	switch {
	case s.role == roleIterator:
		return variable{"(for generator)", variableLocal}
	case s.isCall() && s.operands[0].kind != variableNone:
		return s.operands[0]
	}
	return variable{name: "?"}
}

// A variable says where an operand came from. The zero value is for an operand
// that has no name, such as a sum.
type variable struct {
	name string
	kind variableKind
}

type variableKind uint8

const (
	variableNone variableKind = iota
	variableLocal
	variableUpvalue
	variableGlobal
	variableField
	variableMethod
)

func (k variableKind) String() string {
	return [...]string{"", "local", "upvalue", "global", "field", "method"}[k]
}

// siteAt returns the position of the function that is level calls above the running builtin. As in
// Lua, a function that a tail call replaced counts as a level, but has no position.
func (m *Machine) siteAt(level int) *site {
	for i := len(m.frames) - 1; i >= 0 && level > 0; i-- {
		level -= m.frames[i].tailCalls + 1
		if level == 0 {
			return m.frames[i].from
		}
	}
	return builtinSite
}

// innermostSite returns the latest call in progress that the source made.
func (m *Machine) innermostSite() *site {
	for _, frame := range slices.Backward(m.frames) {
		if frame.from != builtinSite {
			return frame.from
		}
	}
	return builtinSite
}
