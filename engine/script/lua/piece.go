package lua

import "strings"

// A pieceKind says what a template does with a piece of source.
type pieceKind uint8

const (
	// pieceCode stays as it is.
	pieceCode pieceKind = iota
	pieceComment
	pieceNumber
	pieceString
	// pieceDoubtful is malformed, or too unusual to be worth following.
	pieceDoubtful
)

// firstPiece measures the literal or comment that starts the source, or else the code before the next one.
func firstPiece(source string) (size int, kind pieceKind) {
	for size < len(source) {
		char, next := source[size], byte(0)
		if size+1 < len(source) {
			next = source[size+1]
		}
		var measure func(source string) (size int, kind pieceKind)
		switch {
		case isDigit(char) || char == '.' && isDigit(next):
			measure = numberPiece
		case isNamePart(char):
			for size < len(source) && isNamePart(source[size]) {
				size++
			}
			continue
		case char == '"' || char == '\'':
			measure = stringPiece
		case char == '-' && next == '-':
			measure = commentPiece
		case char == '[' && (next == '[' || next == '='):
			measure = longPiece
		case char == '.' && next == '.':
			if size += len(".."); strings.HasPrefix(source[size:], ".") {
				size++
			}
			continue
		default:
			size++
			continue
		}
		if size == 0 {
			return measure(source)
		}
		break
	}
	return size, pieceCode
}

func isDigit(char byte) bool    { return char-'0' <= 9 }
func isNamePart(char byte) bool { return (char|('a'-'A'))-'a' < 26 || char == '_' || isDigit(char) }

// numberPiece takes all that touches a number. Only a plain decimal counts as one.
func numberPiece(source string) (size int, kind pieceKind) {
	for ; size < len(source); size++ {
		char := source[size]
		signsExponent := (char == '-' || char == '+') && source[size-1]|('a'-'A') == 'e' && size+1 < len(source) && isDigit(source[size+1])
		if !isNamePart(char) && char != '.' && !signsExponent {
			break
		}
	}
	switch others := strings.Trim(source[:size], "0123456789"); {
	case others == "" || others == ".":
		return size, pieceNumber
	case strings.Contains(source[:size], numberPlaceholder):
		return 0, pieceDoubtful
	}
	return size, pieceCode
}

func stringPiece(source string) (size int, kind pieceKind) {
	for size = 1; size < len(source); size++ {
		switch source[size] {
		case source[0]:
			return size + 1, pieceString
		case '\\', '\n', '\r':
			return 0, pieceDoubtful
		}
	}
	return 0, pieceDoubtful
}

// commentPiece counts a long comment as code, because its lines count.
func commentPiece(source string) (size int, kind pieceKind) {
	if strings.HasPrefix(source, "--[") {
		size, kind = longPiece(source[len("--"):])
		return len("--") + size, kind
	}
	if size = strings.IndexAny(source, "\r\n"); size < 0 {
		size = len(source)
	}
	return size, pieceComment
}

// longPiece measures text in long brackets, such as [==[this]==].
func longPiece(source string) (size int, kind pieceKind) {
	rest := strings.TrimLeft(source[1:], "=")
	closing := "]" + source[1:len(source)-len(rest)] + "]"
	_, after, closed := strings.Cut(rest, closing)
	if !closed || rest[0] != '[' {
		return 0, pieceDoubtful
	}
	return len(source) - len(after), pieceCode
}
