package policy

import (
	"bytes"
	"slices"

	"github.com/sluicedb/sluice/protocol"
)

// KeyPrefix starts the keys that hold policies' state.
const KeyPrefix = "policy:"

// AppendKey appends the key of a subject's state, which lies in the subject's
// slot. It has one of three forms:
//
//	policy:NAME:{SUBJECT}       usually
//	policy:NAME:=SUBJECT        if the subject has a hash tag of its own
//	policy:NAME:~{TAG}SUBJECT   if it cannot be a tag; TAG is a number in its slot
func AppendKey(key []byte, policy string, subject []byte) []byte {
	return AppendPartKey(key, policy, "", subject)
}

// AppendPartKey appends a legacy key, such as policy:NAME:PART:{SUBJECT}. The first release stored
// one for each part of a subject's state.
func AppendPartKey(key []byte, policy, part string, subject []byte) []byte {
	key = append(append(append(key, KeyPrefix...), policy...), ':')
	isTag := protocol.IsTag(subject)
	if part != "" {
		key = append(key, part...)
		if isTag {
			key = append(key, ':')
		}
	}
	switch {
	case isTag:
		return append(append(append(key, '{'), subject...), '}')
	case len(protocol.HashTag(subject)) < len(subject):
		return append(append(key, '='), subject...)
	}
	key = append(append(key, "~{"...), protocol.Tag(subject)...)
	return append(append(key, '}'), subject...)
}

// ParseKey is the reverse of AppendKey and AppendPartKey.
func ParseKey(key []byte) (name, part, subject []byte, ok bool) {
	rest, hasPrefix := bytes.CutPrefix(key, []byte(KeyPrefix))
	name, rest, _ = bytes.Cut(rest, []byte(":"))
	end := slices.IndexFunc(rest, func(char byte) bool { return char == '{' || char == ':' || char == '=' || char == '~' })
	if !hasPrefix || end < 0 {
		return nil, nil, nil, false
	}
	part, subject, ok = rest[:end], rest[end+1:], true
	switch rest[end] {
	case ':':
		subject, ok = bytes.CutSuffix(bytes.TrimPrefix(subject, []byte("{")), []byte("}"))
	case '{':
		subject, ok = bytes.CutSuffix(subject, []byte("}"))
	case '~':
		_, subject, ok = bytes.Cut(subject, []byte("}"))
	}
	return name, part, subject, ok
}
