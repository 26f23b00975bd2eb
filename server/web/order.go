package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The fields of a request's body, in the order in which commands take them.
const (
	keyField = iota
	ruleField
	policyField
	subjectsField
	takesField
	ticketField
	cursorField
	nameField
	amountField
	deltaField
	msField
	maxField
	lifetimeField
	holderField

	costField
	costsField
	limitNameField
	unitField
	planField
	ownLimitsField
	anchorField
	ttlField
	countField
	idField
	secretField
	fieldCount
)

type fieldKind uint8

const (
	textKind fieldKind = iota
	numberKind
	// flagKind is true or false, and stands for an option that has no value.
	flagKind
	// These two are objects, whose members each become an option of the command.
	numbersKind
	rulesKind
	// listKind is an array of objects, whose members become arguments.
	listKind
)

var fields = [fieldCount]struct {
	name string
	kind fieldKind
	// keyword comes before the value, if the field is an option of its command.
	keyword []byte
	// A list's objects have these members.
	members fieldSet
}{
	keyField:      {name: "key"},
	ruleField:     {name: "rule"},
	policyField:   {name: "policy"},
	subjectsField: {name: "subjects", kind: listKind, members: 1<<keyField | 1<<policyField},
	takesField:    {name: "limits", kind: listKind, members: 1<<keyField | 1<<ruleField | 1<<costField},
	ticketField:   {name: "ticket"},
	cursorField:   {name: "cursor"},
	nameField:     {name: "name"},
	amountField:   {name: "amount", kind: numberKind},
	deltaField:    {name: "delta", kind: numberKind},
	msField:       {name: "ms", kind: numberKind},
	maxField:      {name: "max", kind: numberKind},
	lifetimeField: {name: "ttl_ms", kind: numberKind},
	holderField:   {name: "holder"},

	costField:      {name: "cost", kind: numberKind, keyword: []byte("COST")},
	costsField:     {name: "costs", kind: numbersKind, keyword: []byte("UNIT")},
	limitNameField: {name: "name", keyword: []byte("LIMIT")},
	unitField:      {name: "unit", keyword: []byte("UNIT")},
	planField:      {name: "plan", keyword: []byte("PLAN")},
	ownLimitsField: {name: "limits", kind: rulesKind, keyword: []byte("LIMIT")},
	anchorField:    {name: "anchor", keyword: []byte("ANCHOR")},
	ttlField:       {name: "ttl_ms", kind: numberKind, keyword: []byte("TTL")},
	countField:     {name: "count", kind: numberKind, keyword: []byte("COUNT")},
	idField:        {name: "id", keyword: []byte("ID")},
	secretField:    {name: "secret", kind: flagKind, keyword: []byte("SECRET")},
}

// A fieldSet has a bit for each field.
type fieldSet uint32

func (s fieldSet) has(field int) bool { return s&(1<<field) != 0 }

// all yields the fields in their order.
func (s fieldSet) all(yield func(field int) bool) {
	for s != 0 && yield(bits.TrailingZeros32(uint32(s))) {
		s &= s - 1
	}
}

// String lists the fields' names.
func (s fieldSet) String() string {
	var names []string
	for field := range s.all {
		names = append(names, fields[field].name)
	}
	return strings.Join(names, ", ")
}

// An order is the body of a request, with each value as a command takes it. It
// is reused, and allocates nothing for the usual fields once it has warmed up.
type order struct {
	object
	decoder jsontext.Decoder
	name    []byte
}

// An object has the fields of a JSON object.
type object struct {
	given  fieldSet
	values [fieldCount][]byte
	// words has the arguments that an object or a list stands for.
	words [fieldCount][][]byte
}

func (o *object) set(field int, value string) {
	o.values[field], o.given = append(o.values[field][:0], value...), o.given|1<<field
}

// require returns an error that names the first of the fields that is missing or empty.
func (o *object) require(required fieldSet) error {
	for field := range required.all {
		if !o.given.has(field) || len(o.values[field])+len(o.words[field]) == 0 {
			return fmt.Errorf("%q is missing or empty", fields[field].name)
		}
	}
	return nil
}

// appendArguments appends the arguments that the chosen fields stand for.
func (o *object) appendArguments(args [][]byte, chosen fieldSet) [][]byte {
	for field := range chosen.all {
		switch f := &fields[field]; {
		case f.kind == flagKind:
			args = append(args, f.keyword)
		case f.kind > flagKind:
			args = append(args, o.words[field]...)
		case f.keyword != nil:
			args = append(args, f.keyword, o.values[field])
		default:
			args = append(args, o.values[field])
		}
	}
	return args
}

var errNotObject = errors.New(`the body must be one JSON object, such as {"key": "user:42", "rule": "100/m"}`)

// parse accepts only the allowed fields, so that a misspelt one cannot go unseen.
func (o *order) parse(body *bytes.Buffer, allowed fieldSet) error {
	if o.decoder.Reset(body); o.decoder.PeekKind() != '{' {
		return errNotObject
	}
	if err := o.parseObject(&o.object, allowed); err != nil {
		return err
	}
	if _, err := o.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errNotObject
	}
	return nil
}

// each calls parse for each member or item of the object or array that comes next, up to the bracket that ends it.
func (o *order) each(end jsontext.Kind, parse func() error) error {
	_, _ = o.decoder.ReadToken() // the bracket that was just seen
	for o.decoder.PeekKind() != end {
		if err := parse(); err != nil {
			return err
		}
	}
	_, _ = o.decoder.ReadToken()
	return nil
}

func (o *order) parseObject(into *object, allowed fieldSet) error {
	into.given = 0
	return o.each('}', func() (err error) {
		if o.name, err = o.appendValue(o.name[:0]); err != nil {
			return err
		}
		for field := range allowed.all {
			if fields[field].name == string(o.name) {
				return o.parseField(into, field)
			}
		}
		return fmt.Errorf("this endpoint has no field %.40q; the fields here are %s", o.name, allowed)
	})
}

func (o *order) parseField(into *object, field int) (err error) {
	f, next := &fields[field], o.decoder.PeekKind()
	switch {
	case next == 0 || next == 'n', f.kind == flagKind && next == 'f':
		// Reading tells what is wrong, or skips a value that stands for none.
		_, err = o.appendValue(nil)
		return err
	case f.kind == textKind && next == '"', f.kind == numberKind && next == '0', f.kind == flagKind && next == 't':
		into.values[field], err = o.appendValue(into.values[field][:0])
	case f.kind == listKind && next == '[':
		into.words[field], err = o.parseList(into.words[field][:0], field)
	case (f.kind == numbersKind || f.kind == rulesKind) && next == '{':
		into.words[field], err = o.parseOptions(into.words[field][:0], field)
	default:
		return wrongKind(field)
	}
	into.given |= 1 << field
	return err
}

func wrongKind(field int) error {
	descriptions := [...]string{
		textKind: "a string", numberKind: "a whole number", flagKind: "true or false", listKind: "an array of objects",
		numbersKind: `an object of whole numbers, such as {"tokens": 2000}`, rulesKind: `an object of rules, such as {"rpm": "900/m"}`,
	}
	return fmt.Errorf("%q must be %s", fields[field].name, descriptions[fields[field].kind])
}

func (o *order) parseOptions(words [][]byte, field int) ([][]byte, error) {
	err := o.each('}', func() error {
		name, err := o.appendValue(nil)
		if next := o.decoder.PeekKind(); err == nil && next != 0 && next != '0' && (next != '"' || fields[field].kind != rulesKind) {
			return wrongKind(field)
		} else if err != nil {
			return err
		}
		value, err := o.appendValue(nil)
		words = append(words, fields[field].keyword, name, value)
		return err
	})
	return words, err
}

// parseList also gives the subjects their count, and a take its usual cost.
func (o *order) parseList(words [][]byte, field int) ([][]byte, error) {
	members, count := fields[field].members, 0
	item := new(object)
	err := o.each(']', func() error {
		if next := o.decoder.PeekKind(); next == 0 {
			_, err := o.appendValue(nil)
			return err
		} else if next != '{' {
			return wrongKind(field)
		}
		err := o.parseObject(item, members)
		if !item.given.has(costField) {
			item.set(costField, "1")
		}
		if err == nil {
			err = item.require(members)
		}
		if err != nil {
			return fmt.Errorf("in %q: %w", fields[field].name, err)
		}
		for member := range members.all {
			words = append(words, bytes.Clone(item.values[member]))
		}
		count++
		return nil
	})
	if field == subjectsField && count > 0 {
		words = append([][]byte{strconv.AppendInt(nil, int64(count), 10)}, words...)
	}
	return words, err
}

// appendValue appends the next string without its quotes, or any other value as it is written.
func (o *order) appendValue(text []byte) ([]byte, error) {
	value, err := o.decoder.ReadValue()
	switch {
	case err != nil:
		return text, notJSON(err)
	case value.Kind() != '"':
		return append(text, value...), nil
	case bytes.IndexByte(value, '\\') < 0:
		return append(text, value[1:len(value)-1]...), nil
	}
	return jsontext.AppendUnquote(text, value)
}

func notJSON(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the body is not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return fmt.Errorf("the body is not valid JSON: %w", err)
}
