package protocol

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxInlineBytes bounds an inline command, as in Redis.
const MaxInlineBytes = 64 << 10

// ErrHTTP reports an HTTP request. A web page can make a browser send one to a
// local port, and each line of its body would read as an inline command.
var ErrHTTP = errors.New("HTTP request on the RESP port")

var errQuotes = errors.New("unbalanced quotes in request")

var httpRequestLine = regexp.MustCompile(`^\S+ (\*|/\S*|\w+://\S+) HTTP/\d(\.\d)?$`)

// inline reads a command as it is typed into a terminal: words on one line.
func (p *Parser) inline(input []byte, args [][]byte) ([][]byte, int, error) {
	limit := min(MaxInlineBytes, p.Limits.RequestBytes)
	end := len(input)
	if found := bytes.IndexByte(input[p.scanned:], '\n'); found >= 0 {
		end = p.scanned + found
	}
	line := bytes.TrimSuffix(input[:end], []byte("\r"))
	if len(line) > limit {
		return args, 0, fmt.Errorf("too big inline request: it may have at most %d bytes", limit)
	}
	if end == len(input) {
		p.scanned = end
		return args, 0, nil
	}
	p.scanned = 0
	if isHTTP(line) {
		return args, 0, ErrHTTP
	}
	words, err := splitWords(line, args)
	if err != nil {
		return args, 0, err
	}
	if len(words)-len(args) > p.Limits.Arguments {
		return args, 0, fmt.Errorf("too big inline request: it may have at most %d arguments", p.Limits.Arguments)
	}
	return words, end + 1, nil
}

func isHTTP(line []byte) bool {
	if len(line) >= 5 && bytes.EqualFold(line[:5], []byte("host:")) {
		return true
	}
	return bytes.Contains(line, []byte(" HTTP/")) && httpRequestLine.Match(line)
}

// splitWords follows Redis's quoting. Unquoting only ever shortens a word, so
// it is done in place.
func splitWords(line []byte, words [][]byte) ([][]byte, error) {
	for len(line) > 0 {
		if isSpace(line[0]) {
			line = line[1:]
			continue
		}
		plain := 0
		for plain < len(line) && !isSpace(line[plain]) && line[plain] != '"' && line[plain] != '\'' {
			plain++
		}
		word, rest := line[:plain], line[plain:]
		if len(rest) > 0 && !isSpace(rest[0]) {
			var closed bool
			word, rest, closed = appendQuoted(word, rest)
			if !closed {
				return nil, errQuotes
			}
		}
		words = append(words, word[:len(word):len(word)])
		line = rest
	}
	return words, nil
}

// appendQuoted appends the quoted text that starts text to word. The closing
// quote must end the word.
func appendQuoted(word, text []byte) (_, rest []byte, closed bool) {
	quote := text[0]
	for text = text[1:]; len(text) > 0; {
		char, size := text[0], 1
		switch {
		case char == quote:
			return word, text[1:], len(text) == 1 || isSpace(text[1])
		case char == '\\' && len(text) > 1 && (quote == '"' || text[1] == '\''):
			char, size = unescape(text)
		}
		word, text = append(word, char), text[size:]
	}
	return word, nil, false
}

func unescape(text []byte) (char byte, size int) {
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}

func isSpace(char byte) bool {
	return char == ' ' || '\t' <= char && char <= '\r'
}
