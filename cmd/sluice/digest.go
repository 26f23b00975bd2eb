package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/sluicedb/sluice/engine/policy"
)

// digestCommand takes no arguments, because those show in a shell's history and in ps.
type digestCommand struct{}

func (digestCommand) Run() error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if key := strings.TrimSpace(lines.Text()); key != "" {
			fmt.Printf("%s\n", policy.AppendDigest(nil, []byte(key)))
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read keys, one to a line: %w", err)
	}
	return nil
}
