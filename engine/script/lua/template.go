package lua

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxTemplates    = 32
	maxTemplateSize = 16 << 10

	// A template has these in place of its literals, followed by the literal's index.
	// The parser takes them for a string and for a number.
	stringPlaceholder, numberPlaceholder = "\x00", "0e"
)

// Templates is a cache that compiles sources only once if they differ only in their numbers,
// strings and comments. Some clients write a call's values into the script's text, and parsing
// takes twenty times as long as a typical run.
type Templates struct {
	machine *Machine
	name    string
	// recent has the compiled form of each template, or nil for one that was seen only once. Code
	// is faster with its literals compiled in, so a template is used only when it is seen again.
	recent *simplelru.LRU[string, *Program]
	text   []byte
}

// NewTemplates returns an empty cache, whose programs give positions in name.
func (m *Machine) NewTemplates(name string) *Templates {
	recent, _ := simplelru.NewLRU[string, *Program](maxTemplates, nil) // it refuses only a size below 1
	return &Templates{machine: m, name: name, recent: recent}
}

// Compile returns a program that behaves like the one from Machine.Compile.
func (t *Templates) Compile(source string) (*Program, error) {
	literals, ok := t.cutLiterals(source)
	if !ok {
		return t.machine.Compile(source, t.name)
	}
	shared, seen := t.recent.Get(Borrow(t.text))
	if shared == nil {
		if seen {
			c := compiler{globals: t.machine.globals, name: &t.name, isTemplate: true}
			// On an error the source is compiled below, so that the message quotes it and not the
			// template.
			shared, _ = c.compile(string(t.text))
		}
		t.recent.Add(string(t.text), shared)
	}
	if shared == nil {
		return t.machine.Compile(source, t.name)
	}
	program := *shared
	program.literals = literals
	return &program, nil
}

// cutLiterals writes the source's template to t.text, and returns the literals that it took out. It
// gives up on anything that it might read differently from the parser, such as a string with
// escapes.
func (t *Templates) cutLiterals(source string) (literals []Value, ok bool) {
	const usualLiterals = 32
	if len(source) > maxTemplateSize || strings.Contains(source, stringPlaceholder) {
		return nil, false
	}
	t.text, literals = t.text[:0], make([]Value, 0, usualLiterals)
	for source != "" {
		size, kind := firstPiece(source)
		piece := source[:size]
		source = source[size:]
		switch {
		case kind == pieceUnsupported:
			return nil, false
		case kind == pieceComment:
			// Without the space, the line breaks on either side could be read as one.
			t.text = append(t.text, ' ')
		case kind == pieceNumber:
			number, _ := parseNumber(piece)
			t.text = strconv.AppendInt(append(t.text, " "+numberPlaceholder...), int64(len(literals)), 10)
			literals = append(literals, Number(number))
		// The string in t["name"] stays, because errors name the field.
		case kind == pieceString && !bytes.HasSuffix(bytes.TrimRight(t.text, Spaces+"("), []byte("[")):
			t.text = append(strconv.AppendInt(append(t.text, `"`+stringPlaceholder...), int64(len(literals)), 10), '"')
			literals = append(literals, String(piece[1:size-1]))
		default:
			t.text = append(t.text, piece...)
		}
	}
	return literals, true
}

// placeholder returns the expression that reads a literal of the running program, if text is a
// placeholder in a template. Otherwise it returns nil.
func (c *compiler) placeholder(text, prefix string) expression {
	digits, found := strings.CutPrefix(text, prefix)
	if !found || !c.isTemplate {
		return nil
	}
	index, _ := strconv.Atoi(digits)
	return func(m *Machine) Value { return m.literals[index] }
}
