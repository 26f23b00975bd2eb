package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxLength bounds the text of a rule, in bytes.
const MaxLength = 256

// Parse reads a rule as people type it, such as "1,000 req/min" or "0.5 per
// second". An error names the bad part and shows valid rules.
func Parse(text string) (Rule, error) {
	r, err := parse(text)
	if err != nil {
		return Rule{}, fmt.Errorf("invalid rule %.64q: %w; valid examples: 100/m or 10/s,burst=50 or fixed:5000/month,tz=Europe/Paris", text, err)
	}
	return r, nil
}

func parse(text string) (Rule, error) {
	var r Rule
	if len(text) > MaxLength {
		return r, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	rate, options, hasOptions := cutOption(text)
	if name, rest, named := cut(rate, ':'); named {
		index := slices.Index(algorithmNames[:], normalize(name))
		if index < 0 {
			return r, fmt.Errorf("unknown algorithm %q (use bucket, sliding, fixed, log or leaky)", trim(name))
		}
		r.Algorithm, rate = Algorithm(index), rest
	}
	if err := r.parseRate(rate); err != nil {
		return r, err
	}
	if hasOptions {
		if err := r.parseOptions(options); err != nil {
			return r, err
		}
	}
	return r, r.checkBounds()
}

func (r *Rule) parseRate(text string) error {
	limit, period, found := cutRate(normalize(text))
	if !found {
		return errors.New("it needs a limit and a period, as LIMIT/PERIOD")
	}
	numerator, denominator, err := parseAmount("limit", limit)
	if err != nil {
		return err
	}
	period = trim(period)
	if r.Algorithm == Fixed && hasLoneCapitalM(text, period) {
		return errors.New("a capital M could mean a minute or a month; write min or month")
	}
	r.Limit, r.Capacity = numerator, numerator
	if err := r.parsePeriod(period); err != nil || denominator == 1 {
		return err
	}
	return r.divideLimit(denominator)
}

// abbreviatedRate matches such rates as "100 rps" and "60rpm".
var abbreviatedRate = regexp.MustCompile(`^(.*)[rq]p([smhd])$`)

func cutRate(text string) (limit, period string, found bool) {
	if limit, period, found = cut(text, '/'); found {
		return limit, period, true
	}
	if match := abbreviatedRate.FindStringSubmatch(text); match != nil {
		return match[1], match[2], true
	}
	return strings.Cut(text, "per")
}

// divideLimit keeps a fractional rate exact by lengthening the period, so that 0.5/s is 1/2s.
func (r *Rule) divideLimit(divisor int64) error {
	// A window of 333/1000s would let far more pass at once than 0.333/s suggests.
	if !r.Algorithm.IsBucket() && (r.Limit != 1 || r.months > 0) {
		return fmt.Errorf("a %s rule counts whole calls; give it a whole limit and a longer period", r.Algorithm)
	}
	r.Period, r.Capacity = saturatingProduct(r.Period, divisor), max(1, r.Limit/divisor)
	r.calendar, r.zone = noCalendar, nil
	return nil
}

func (r *Rule) parseOptions(text string) error {
	var hasBurst, hasZone bool
	for more := true; more; {
		var option string
		option, text, more = cutOption(text)
		name, value, _ := cut(option, '=')
		var err error
		name = normalize(name)
		switch {
		case name == "burst" && hasBurst, name == "tz" && hasZone:
			err = fmt.Errorf("the option %s is given twice", name)
		case name == "burst" && !r.Algorithm.IsBucket():
			err = fmt.Errorf("burst is for bucket and leaky, not for %s", r.Algorithm)
		case name == "burst":
			hasBurst = true
			r.Capacity, err = parseBurst(normalize(value))
		case name == "tz" && r.calendar == noCalendar:
			err = errors.New("tz is for fixed windows of a day, a week or months")
		case name == "tz":
			hasZone = true
			r.zone, err = loadZone(trim(value))
		case name == "on_full" && normalize(value) == "share":
			r.SharesWhenFull = true
		default:
			err = fmt.Errorf("unknown option %q (use burst=N, tz=ZONE or on_full=share)", trim(option))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
