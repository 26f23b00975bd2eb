package client

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/rule"
)

// A FailureMode says who decides while the server cannot.
type FailureMode uint8

const (
	// FailLocal applies the limit in this process, starting from what the server last
	// said, and reports what it admitted when the server is back. It is the default.
	FailLocal FailureMode = iota
	// FailOpen allows every call, and counts none.
	FailOpen
	// FailClosed denies every call.
	FailClosed
)

// A Limit is a rule, and how the client treats it.
type Limit struct {
	// Rule is in the server's syntax, such as "100/m" or "sliding:1000/h".
	Rule      string
	OnFailure FailureMode
	// Share is the part of the quota that FailLocal gives this process, up to 1.
	// The default is all of it; 0.1 suits one of ten processes that share keys.
	Share float64
	// AlwaysAsk sends every call to the server, however hot its key.
	AlwaysAsk bool
}

// Validate reports what is wrong with the limit. Every call checks its limit too.
func (l Limit) Validate() error {
	_, err := l.parse()
	return errors.Join(err, validateFailure(l.OnFailure, l.Share))
}

func (l Limit) parse() (rule.Rule, error) {
	r, err := rule.Parse(l.Rule)
	if err != nil {
		return r, fmt.Errorf("sluice: %w", err)
	}
	return r, nil
}

var (
	errFailureMode = errors.New("sluice: the failure mode is not FailLocal, FailOpen or FailClosed")
	errShare       = errors.New("sluice: the share must be from 0 to 1")
	errCost        = fmt.Errorf("sluice: a cost must be from 0 to %d", int64(rule.MaxAmount))
	errID          = fmt.Errorf("sluice: an ID must have 1 to %d bytes", maxIDSize)
)

func validateFailure(mode FailureMode, share float64) error {
	switch {
	case mode > FailClosed:
		return errFailureMode
	case share >= 0 && share <= 1:
		return nil
	}
	return errShare
}
