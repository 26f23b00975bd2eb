package transfer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A skipError is why a key is left out. It does not end the import.
type skipError string

func (e skipError) Error() string { return string(e) }

// An IncompleteError says that an import has run to its end, but has skipped keys that it was asked to copy.
type IncompleteError struct{ Keys int }

func (e IncompleteError) Error() string {
	return fmt.Sprintf("%s could not be copied; all others were imported", countOfKeys(e.Keys))
}

// skipped counts the keys that were left out for one reason, and names one of them.
type skipped struct {
	keys    int
	example string
}

// importStats count what became of the source's keys.
type importStats struct {
	progress         *progress
	expected, copied int
	skips            map[skipError]skipped
}

func (s *importStats) skip(reason skipError, keys int, example string) {
	s.skips[reason] = skipped{s.skips[reason].keys + keys, example}
}

func (s *importStats) update() {
	s.progress.update("imported %s of about %s", countOfKeys(s.copied), countOfKeys(s.expected))
}

// checkCopied refuses an import that copied nothing, if it would delete the node's keys or if the
// source's keys were forbidden. The usual cause is the wrong server, database or user.
func (s *importStats) checkCopied(replacesKeys bool) error {
	if s.copied == 0 && (replacesKeys || s.skips[errForbidden].keys > 0) {
		return errors.New("the source has no key that can be copied")
	}
	return nil
}

// checkComplete returns an IncompleteError if the source still has keys that were wanted and not copied.
func (s *importStats) checkComplete() error {
	missing := 0
	for reason, group := range s.skips {
		if reason != errGone && reason != errOtherDatabase {
			missing += group.keys
		}
	}
	if missing > 0 {
		return IncompleteError{missing}
	}
	return nil
}

func (s *importStats) reportSkips() {
	for _, reason := range slices.Sorted(maps.Keys(s.skips)) {
		if group := s.skips[reason]; group.example == "" {
			s.progress.printf("skipped %s: %s", countOfKeys(group.keys), reason)
		} else {
			s.progress.printf("skipped %s: %s (such as %.64q)", countOfKeys(group.keys), reason, group.example)
		}
	}
}
