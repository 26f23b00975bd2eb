package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/sluicedb/sluice/engine/access"
)

// readPasswords returns the password in a variable or a file, and during a rotation
// also the one on its second line. It returns none if neither source is given.
func readPasswords(variable, file string, read fileReader) ([]string, error) {
	source := "$" + variable
	text, given := os.LookupEnv(variable)
	switch {
	case file != "" && given:
		return nil, fmt.Errorf("give the password in %s or in %s, not both", source, file)
	case file != "":
		content, err := read(file)
		if err != nil {
			return nil, fmt.Errorf("read the password: %w", err)
		}
		source, text = file, strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	case !given:
		return nil, nil
	}
	passwords := []string{text}
	if first, second, found := strings.Cut(text, "\n"); found {
		passwords = []string{strings.TrimSpace(first), strings.TrimSpace(second)}
	}
	for _, password := range passwords {
		// An empty secret is a mistake, and must not be taken to mean "no password".
		if password == "" || len(password) > access.MaxPasswordSize || strings.ContainsAny(password, "\r\n\x00") {
			return nil, fmt.Errorf("%s must hold a password of 1 to %d bytes, as one line of UTF-8, or two such lines during a rotation", source, access.MaxPasswordSize)
		}
	}
	// A user's name or a comment above or below the password must not become a password too.
	const minNewSize = 16
	if len(passwords) == 2 && (len(passwords[0]) < minNewSize || strings.ContainsAny(passwords[0], " \t") || passwords[0][0] == '#' || passwords[1][0] == '#') {
		return nil, fmt.Errorf("%s must hold only a password, on one line, with no name or comment; during a rotation, a new one of at least %d characters and no spaces may stand above it", source, minNewSize)
	}
	return passwords, nil
}

// readPassword returns the password to log in with, or "" if neither source is given.
func readPassword(variable, file string, read fileReader) (string, error) {
	passwords, err := readPasswords(variable, file, read)
	if len(passwords) == 0 {
		return "", err
	}
	return passwords[0], nil
}
