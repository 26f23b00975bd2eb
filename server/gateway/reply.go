package gateway

import (
	"cmp"
	"errors"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server"
)

// A ReplyError is an error reply.
type ReplyError struct {
	// Code is its first word, such as ERR or TRYAGAIN.
	Code, Message string
}

func (r *ReplyError) Error() string { return r.Code + " " + r.Message }

// Unavailable reports whether an error means that no decision can be had, and
// not that the call was wrong.
func Unavailable(err error) bool {
	refusal, ok := errors.AsType[*ReplyError](err)
	if !ok {
		return err != nil
	}
	switch refusal.Code {
	case "TRYAGAIN", "UNKNOWN", "MISCONF", "OOM":
		return true
	}
	return false
}

var errShape = errors.New("the reply is not a decision")

// ReadRefusal returns a *ReplyError if a reply is an error, else nil.
func ReadRefusal(reply []byte) error {
	err := command.ErrorIn(reply)
	if err == nil {
		return nil
	}
	code, message, _ := strings.Cut(err.Error(), " ")
	return &ReplyError{code, message}
}

// Decision returns one of a call's decisions, or why there is none.
func Decision(outcome *server.Outcome, index int) (limitheader.Decision, error) {
	if index >= len(outcome.Decisions) {
		return limitheader.Decision{}, cmp.Or(ReadRefusal(outcome.Reply), errShape)
	}
	d := outcome.Decisions[index]
	return limitheader.Decision{Allowed: d.Allowed(), Limit: d.Limit, Remaining: d.Remaining, Wait: d.Wait, Reset: d.Reset}, nil
}
