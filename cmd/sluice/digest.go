package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sluicedb/sluice/engine/policy"
)

// digestCommand reads its keys from standard input, because arguments show in a shell's history and
// in ps.
type digestCommand struct{}

func (digestCommand) Run() error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return fmt.Errorf("read keys: %w", err)
	}
	const byteOrderMark = "\ufeff"
	isLineEnd := func(char rune) bool { return char == '\n' || char == '\r' }
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(string(input), byteOrderMark), isLineEnd) {
		if key := strings.TrimSpace(line); key != "" {
			fmt.Printf("%s\n", policy.AppendDigest(nil, []byte(key)))
		}
	}
	return nil
}
