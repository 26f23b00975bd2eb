package rule

import "strings"

// On text as short as a rule, these functions are much faster than their counterparts in the
// packages strings and strconv.

func cut(text string, separator byte) (before, after string, found bool) {
	for i := range len(text) {
		if text[i] == separator {
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// cutOption cuts text at its first comma that is not inside a number.
func cutOption(text string) (before, after string, found bool) {
	for i := range len(text) {
		if text[i] == ',' && (i == 0 || !startsWithDigit(text[i-1:]) || !startsWithDigit(text[i+1:])) {
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// isPlain reports whether a byte is an ASCII digit, lower-case letter or sign from ! to @. Text
// that has only those needs neither trimming nor lowering.
func isPlain(char byte) bool { return char-'!' < 'A'-'!' || char-'a' <= 'z'-'a' }

func trim(text string) string {
	if text != "" && isPlain(text[0]) && isPlain(text[len(text)-1]) {
		return text
	}
	return strings.TrimSpace(text)
}

func normalize(text string) string {
	for i := range len(text) {
		if !isPlain(text[i]) {
			return strings.ToLower(strings.TrimSpace(text))
		}
	}
	return text
}

func startsWithDigit(text string) bool { return text != "" && text[0]-'0' <= 9 }

// leadingNumber returns the number that starts text, and the rest of the text. With too many digits
// it returns some number above MaxAmount, which checkBounds refuses.
func leadingNumber[Text string | []byte](text Text) (number int64, rest Text) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		if number <= MaxAmount {
			number = number*10 + int64(text[i]-'0')
		}
	}
	return number, text[i:]
}
