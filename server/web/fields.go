package web

import (
	"math/bits"
	"strings"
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
	fieldCount
)

type fieldKind uint8

const (
	textKind fieldKind = iota
	numberKind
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
