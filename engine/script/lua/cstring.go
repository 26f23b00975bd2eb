package lua

import "strings"

// CString returns what C sees of text: all before its first NUL.
func CString(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}
