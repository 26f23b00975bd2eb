package lua

import "strings"

// A pieceKind says how a piece of source is treated when a template is made of it. See Templates.
type pieceKind uint8

const (
	// pieceCode stays as it is.
	pieceCode pieceKind = iota
	pieceComment
	pieceNumber
	pieceString
	// pieceUnsupported is malformed, or too unusual to be worth handling. Its source gets no
	// template.
	pieceUnsupported
)

// firstPiece returns the size and kind of the literal or comment that starts the source. If code
// comes first, it measures the code up to the next literal or comment.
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
			size += len("..")
			if strings.HasPrefix(source[size:], ".") {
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

// numberPiece measures a number, with any letters and points that touch it. Only a plain decimal
// number is a literal; any other stays in the template as code.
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
		return 0, pieceUnsupported
	}
	return size, pieceCode
}

func stringPiece(source string) (size int, kind pieceKind) {
	for size = 1; size < len(source); size++ {
		switch source[size] {
		case source[0]:
			return size + 1, pieceString
		case '\\', '\n', '\r':
			return 0, pieceUnsupported
		}
	}
	return 0, pieceUnsupported
}

// commentPiece measures a comment. A long comment stays in the template as code, because dropping
// its lines would change the line numbers in errors.
func commentPiece(source string) (size int, kind pieceKind) {
	if strings.HasPrefix(source, "--[") {
		size, kind = longPiece(source[len("--"):])
		return len("--") + size, kind
	}
	size = strings.IndexAny(source, "\r\n")
	if size < 0 {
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
		return 0, pieceUnsupported
	}
	return len(source) - len(after), pieceCode
}
