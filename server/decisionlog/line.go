package decisionlog

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/rule"
)

// appendLine writes JSON by hand, because encoding/json takes several times as long and loses bytes that are not UTF-8.
func appendLine(line []byte, record event.Record) []byte {
	e := record.Event()
	line = time.UnixMilli(e.Time).UTC().AppendFormat(append(line, `{"time":"`...), "2006-01-02T15:04:05.000Z")
	line = append(append(append(line, `","event":"`...), e.Kind.String()...), '"')
	if line = appendString(appendName(line, "key"), e.Key); !utf8.Valid(e.Key) {
		line = append(base64.StdEncoding.AppendEncode(append(line, `,"key_base64":"`...), e.Key), '"')
	}
	if e.DB != 0 {
		line = appendNumber(line, "db", int64(e.DB))
	}
	line = appendText(line, "policy", []byte(e.Policy))
	line = appendText(line, "name", []byte(e.Name))
	// The gateways add that option to their callers' rules.
	line = appendText(line, "rule", bytes.TrimSuffix(e.Rule, []byte(rule.ShareOption)))
	switch e.Kind {
	case event.Threshold:
		line = appendNumber(line, "percent", e.Value)
	case event.Blocked:
		line = appendNumber(line, "ms", e.Value)
	case event.Penalized:
		line = append(appendNumber(line, "ms", e.Value), `,"penalty":true`...)
	case event.Granted:
		line = appendNumber(line, "amount", e.Value)
	}
	if e.UnderBlock {
		line = append(line, `,"blocked":true`...)
	}
	if e.Kind.IsSummed() {
		line = appendNumber(line, "count", record.Count())
	}
	if len(e.Details) > len("{}") {
		line = append(append(line, ','), e.Details[1:len(e.Details)-1]...)
	}
	return append(appendText(line, "user", []byte(e.User)), "}\n"...)
}

func appendName(line []byte, name string) []byte {
	return append(append(append(line, `,"`...), name...), `":`...)
}

func appendNumber(line []byte, name string, number int64) []byte {
	return strconv.AppendInt(appendName(line, name), number, 10)
}

// appendText leaves out a field that is empty.
func appendText(line []byte, name string, text []byte) []byte {
	if len(text) == 0 {
		return line
	}
	return appendString(appendName(line, name), text)
}

// appendString escapes all that does not print, so that no text can end a line or steer a terminal.
// A byte that is not UTF-8 becomes the text \xNN.
func appendString(line, text []byte) []byte {
	line = append(line, '"')
	for len(text) > 0 {
		char, size := utf8.DecodeRune(text)
		switch {
		case char == '"' || char == '\\':
			line = append(line, '\\', text[0])
		case ' ' <= char && char <= '~':
			line = append(line, text[0])
		case char == utf8.RuneError && size == 1:
			line = fmt.Appendf(line, `\\x%02x`, text[0])
		case unicode.IsPrint(char):
			line = append(line, text[:size]...)
		default:
			for _, unit := range utf16.AppendRune(nil, char) {
				line = fmt.Appendf(line, `\u%04x`, unit)
			}
		}
		text = text[size:]
	}
	return append(line, '"')
}
