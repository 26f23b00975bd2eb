package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A requestBody is the parsed JSON of a request, with each value as a command takes it. It is
// reused, so the usual fields allocate nothing after the first requests.
type requestBody struct {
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
	o.values[field] = append(o.values[field][:0], value...)
	o.given |= 1 << field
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
		case f.kind > numberKind:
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
func (o *requestBody) parse(body *bytes.Buffer, allowed fieldSet) error {
	o.decoder.Reset(body)
	if o.decoder.PeekKind() != '{' {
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
func (o *requestBody) each(end jsontext.Kind, parse func() error) error {
	_, _ = o.decoder.ReadToken() // the bracket that was just seen
	for o.decoder.PeekKind() != end {
		if err := parse(); err != nil {
			return err
		}
	}
	_, _ = o.decoder.ReadToken()
	return nil
}

func (o *requestBody) parseObject(into *object, allowed fieldSet) error {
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

func (o *requestBody) parseField(into *object, field int) (err error) {
	f, next := &fields[field], o.decoder.PeekKind()
	switch {
	case next == 0 || next == 'n':
		// The kind 0 means invalid JSON, and reading it gives the error. A null is read and
		// ignored.
		_, err = o.appendValue(nil)
		return err
	case f.kind == textKind && next == '"', f.kind == numberKind && next == '0':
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
		textKind: "a string", numberKind: "a whole number", listKind: "an array of objects",
		numbersKind: `an object of whole numbers, such as {"tokens": 2000}`, rulesKind: `an object of rules, such as {"rpm": "900/m"}`,
	}
	return fmt.Errorf("%q must be %s", fields[field].name, descriptions[fields[field].kind])
}

func (o *requestBody) parseOptions(words [][]byte, field int) ([][]byte, error) {
	err := o.each('}', func() error {
		name, err := o.appendValue(nil)
		if err != nil {
			return err
		}
		// The kind 0 means invalid JSON, which reading the value reports.
		next := o.decoder.PeekKind()
		isRule := next == '"' && fields[field].kind == rulesKind
		if next != 0 && next != '0' && !isRule {
			return wrongKind(field)
		}
		value, err := o.appendValue(nil)
		words = append(words, fields[field].keyword, name, value)
		return err
	})
	return words, err
}

// parseList appends the members of each object in an array. A list of subjects is preceded by its
// length, and a take without a cost gets the cost 1.
func (o *requestBody) parseList(words [][]byte, field int) ([][]byte, error) {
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
func (o *requestBody) appendValue(text []byte) ([]byte, error) {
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
