package rule

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var (
	// amountForm matches a number, a multiplier and a word for what is counted, as in "1.5k requests".
	amountForm = regexp.MustCompile(`^(\d*\.\d+|\d+|[1-9]\d{0,2}(?:[,_ \x{a0}\x{202f}]\d{3})+(?:\.\d+)?)\s*([km]?)\s*` +
		`(?:r|(?:req|request|call|hit|token|op|message|attempt)s?)?$`)
	// Much of the world reads 1.000 as a thousand, and 0,5 as a half.
	pointedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	separators       = strings.NewReplacer(",", "", "_", "", " ", "", "\u00a0", "", "\u202f", "")
	multipliers      = map[string]int64{"": 1, "k": 1e3, "m": 1e6}
)

// parseAmount reads a limit or a burst as a fraction in its lowest terms. part says which of the
// two it is, for errors. text must be in lower case.
func parseAmount(part, text string) (numerator, denominator int64, err error) {
	text = trim(text)
	if amount, rest := leadingNumber(text); text != "" && rest == "" && amount <= MaxAmount {
		return amount, 1, nil
	}
	match := amountForm.FindStringSubmatch(text)
	switch {
	case match == nil && strings.Contains(text, ","):
		return 0, 0, fmt.Errorf("in the %s %q, a comma may only separate thousands; write a fraction with a point", part, text)
	case match == nil:
		return 0, 0, fmt.Errorf("the %s %q is not a number such as 100, 1,000, 1k or 0.5", part, text)
	case match[2] == "" && pointedThousands.MatchString(match[1]):
		return 0, 0, fmt.Errorf("the point in the %s %q could separate thousands or start a fraction; leave it out, or give two or four decimals", part, text)
	}
	amount := product(separators.Replace(match[1]), multipliers[match[2]])
	if most := big.NewInt(MaxAmount); amount.Num().Cmp(most) > 0 || amount.Denom().Cmp(most) > 0 {
		return 0, 0, fmt.Errorf("the %s %q must be from 0 to %d, with at most 15 digits", part, text, MaxAmount)
	}
	return amount.Num().Int64(), amount.Denom().Int64(), nil
}

func parseBurst(text string) (int64, error) {
	burst, denominator, err := parseAmount("burst", text)
	if err == nil && denominator != 1 {
		err = errors.New("the burst must be a whole number")
	}
	return burst, err
}

// product multiplies a well-formed decimal number by factor, exactly.
func product(decimal string, factor int64) *big.Rat {
	number, _ := new(big.Rat).SetString(decimal)
	return number.Mul(number, big.NewRat(factor, 1))
}
