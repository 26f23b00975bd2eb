package script

import (
	"errors"
	"fmt"
	"strings"
)

// flags are what a first line such as "#!lua flags=no-writes" declares.
type flags struct{ declared, noWrites bool }

// cutShebang reads the flags of a script's first line, and returns the rest as its body. The body
// keeps that line's end, so that errors give the right line numbers.
func cutShebang(source string) (found flags, body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return found, source, nil
	}
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return found, "", errors.New("ERR Invalid script shebang")
	}
	words := strings.Fields(source[:end])
	if words[0] != "#!lua" {
		return found, "", fmt.Errorf("ERR Unexpected engine in script shebang: %.128s", words[0])
	}
	found.declared = true
	for _, option := range words[1:] {
		names, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return found, "", fmt.Errorf("ERR Unknown lua shebang option: %.128s", option)
		}
		for name := range strings.SplitSeq(names, ",") {
			switch name {
			case "no-writes":
				found.noWrites = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			case "allow-key-locking":
				// Upstash's scripts ask to hold only their own keys, which all scripts do here.
			default:
				return found, "", fmt.Errorf("ERR Unexpected flag in script shebang: %.128s", name)
			}
		}
	}
	return found, source[end:], nil
}
