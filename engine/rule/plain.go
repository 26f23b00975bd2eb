package rule

import "bytes"

// ParsePlain is the fast path for a rule as programs write it, such as "100/30s" or
// "sliding:7/1500ms". It matters when every key has a rule of its own, because no cache helps then.
// If ok is false, call Parse, which either reads the text or says what is wrong with it.
func ParsePlain(text []byte) (r Rule, ok bool) {
	if len(text) == 0 || len(text) > MaxLength {
		return r, false
	}
	if text[0]-'0' > 9 {
		var name []byte
		name, text, _ = bytes.Cut(text, []byte(":"))
		for string(name) != algorithmNames[r.Algorithm] {
			r.Algorithm++
			if int(r.Algorithm) == len(algorithmNames) {
				return r, false
			}
		}
	}
	limit, rest := leadingNumber(text)
	if len(rest) == len(text) || len(rest) == 0 || rest[0] != '/' {
		return r, false
	}
	count, name := leadingNumber(rest[1:])
	if len(name) == len(rest)-1 {
		count = 1
	}
	r.Limit, r.Capacity = limit, limit
	const burst = ",burst="
	end := 0
	for end < len(name) && name[end] != ',' {
		end++
	}
	if option := name[end:]; len(option) > 0 {
		if len(option) <= len(burst) || string(option[:len(burst)]) != burst || !r.Algorithm.IsBucket() {
			return r, false
		}
		r.Capacity, rest = leadingNumber(option[len(burst):])
		if len(rest) > 0 {
			return r, false
		}
	}
	u, _ := findUnit(string(name[:end]))
	r.Period = count * u.length
	if productExceeds(count, u.length, MaxPeriod, 1) || r.Algorithm == Fixed && u.calendar != noCalendar {
		return r, false
	}
	return r, r.checkBounds() == nil
}
