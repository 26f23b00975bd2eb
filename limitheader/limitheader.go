// Package limitheader writes a rate-limit decision as HTTP header fields: the
// X-RateLimit family, Retry-After, and the RateLimit and RateLimit-Policy fields
// of draft-ietf-httpapi-ratelimit-headers-12.
package limitheader

import (
	"cmp"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A Decision holds the values for the fields. Its times are in milliseconds, as in the server's
// replies, and a negative time means never.
type Decision struct {
	Allowed bool
	// Limit is the capacity. It is negative for a caller who has no limit.
	Limit, Remaining int64
	Wait, Reset      int64

	// Policy names the limit in the fields. The default is "default".
	Policy string
	// The rule allows Quota in each Period. Leave both 0 if the rule is not
	// known or its period varies: Limit then stands for the quota.
	Quota, Period int64

	// Name is the name of the limit that binds, among those of a policy.
	Name string
	// Others are the policy's other limits, which RateLimit and RateLimit-Policy list after this one.
	Others []Decision
}

// Set puts the decision's fields in a header.
func (d Decision) Set(header http.Header, now time.Time) {
	for name, value := range d.Fields(now) {
		header[name] = []string{value}
	}
}

// Fields yields the name and value of each field, with names in the canonical
// form of net/http. A time that never comes is left out, and a caller who has no
// limit gets no fields.
func (d Decision) Fields(now time.Time) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		if d.Limit < 0 {
			return
		}
		// All values are cut from one string, which spares an allocation for each.
		const usualSize = 192
		text, ends := d.appendValues(make([]byte, 0, usualSize), now)
		values, start := string(text), 0
		for i, end := range ends {
			if end > start && !yield(fieldNames[i], values[start:end]) {
				return
			}
			start = end
		}
	}
}

var fieldNames = [...]string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "Ratelimit", "Ratelimit-Policy", "Retry-After"}

// appendValues appends the value of each field in the order of fieldNames, and returns where each
// value ends. A field that is left out has an empty value.
func (d *Decision) appendValues(text []byte, now time.Time) (_ []byte, ends [len(fieldNames)]int) {
	text = strconv.AppendInt(text, d.Limit, 10)
	ends[0] = len(text)
	text = strconv.AppendInt(text, d.Remaining, 10)
	ends[1] = len(text)
	if d.Reset >= 0 {
		text = strconv.AppendInt(text, seconds(now.UnixMilli()+d.Reset), 10)
	}
	ends[2] = len(text)
	text = d.appendState(text)
	for i := range d.Others {
		text = d.Others[i].appendState(append(text, ", "...))
	}
	ends[3] = len(text)
	text = d.appendQuota(text)
	for i := range d.Others {
		text = d.Others[i].appendQuota(append(text, ", "...))
	}
	ends[4] = len(text)
	if !d.Allowed && d.Wait >= 0 {
		text = strconv.AppendInt(text, seconds(d.Wait), 10)
	}
	ends[5] = len(text)
	return text, ends
}

// appendState appends the limit's item of the RateLimit field.
func (d *Decision) appendState(text []byte) []byte {
	if !d.Allowed {
		// The draft wants Retry-After no earlier than the window's end.
		return d.appendItem(text, 'a', d.Remaining, d.Wait)
	}
	return d.appendItem(text, 'a', d.Remaining, d.Reset)
}

// appendQuota appends the limit's item of the RateLimit-Policy field.
func (d *Decision) appendQuota(text []byte) []byte {
	// The draft has no window shorter than a second, and rounding one would misstate the rate.
	if d.Period > 0 && d.Period%second == 0 {
		return d.appendItem(text, 'q', d.Quota, d.Period)
	}
	return d.appendItem(text, 'q', d.Limit, -1)
}

// appendItem appends "name";parameter=amount;w=seconds. It leaves w out if the window is negative.
func (d *Decision) appendItem(text []byte, parameter byte, amount, window int64) []byte {
	const largestInteger = 999_999_999_999_999 // of a Structured Field
	// A Structured Field string holds only printable ASCII.
	name := url.PathEscape(cmp.Or(d.Policy, "default"))
	text = append(append(append(text, '"'), name...), '"', ';', parameter, '=')
	text = strconv.AppendInt(text, min(amount, largestInteger), 10)
	if window >= 0 {
		text = strconv.AppendInt(append(text, ";w="...), min(seconds(window), largestInteger), 10)
	}
	return text
}

const second = 1000

func seconds(milliseconds int64) int64 { return (milliseconds + second - 1) / second }
