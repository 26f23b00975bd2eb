package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"
)

// An outageError is a failure of the server, as opposed to a mistake of the caller.
type outageError struct {
	cause error
	// code is the first word of the server's reply, if it gave one.
	code string
	// mayHaveRun is set if the call was sent, and the client cannot tell whether the server ran it.
	mayHaveRun bool
	// late is the call, if it was sent and its reply may still come.
	late *pendingCall
}

func (o *outageError) Error() string        { return ErrUnavailable.Error() + ": " + o.cause.Error() }
func (o *outageError) Unwrap() error        { return o.cause }
func (o *outageError) Is(target error) bool { return target == ErrUnavailable }

// mayHaveRun reports whether an error leaves it open if the server ran the call.
func mayHaveRun(err error) bool {
	failure, isOutage := errors.AsType[*outageError](err)
	return isOutage && failure.mayHaveRun
}

// classify wraps an error as an outage if it is one. Any error reply that is not known to be the
// server's own failure counts as a mistake, so that it cannot lead to an allow.
func (o *Options) classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("sluice: %w", err)
	}
	reply, replied := errors.AsType[*rueidis.RedisError](err)
	if !replied {
		return &outageError{cause: err}
	}
	text := reply.Error()
	switch code, _, _ := strings.Cut(text, " "); code {
	case "TRYAGAIN", "UNKNOWN", "MISCONF", "OOM", "CLUSTERDOWN", "LOADING", "BUSY", "MOVED":
		return &outageError{cause: err, code: code}
	}
	if strings.HasSuffix(text, "max number of clients reached") {
		return &outageError{cause: err, code: "ERR"}
	}
	if o.Password != "" && strings.Contains(text, "unknown command") {
		// A server that does not know a command quotes its arguments.
		text = strings.ReplaceAll(text, o.Password, "***")
	}
	return errors.New("sluice: " + text)
}

// An outageLog logs when calls begin to be degraded, and when that has ended.
type outageLog struct {
	logger *slog.Logger
	// degraded counts the calls of the present outage, and seen is its value at the last
	// checkForEnd.
	degraded atomic.Int64
	seen     int64
}

func (l *outageLog) note(outage error) {
	if l.degraded.Add(1) == 1 {
		l.logger.Warn("deciding without sluice", "error", outage)
	}
}

// checkForEnd logs the end of an outage if no call has been degraded since the last check. So a
// server that fails only some calls does not flood the log.
func (l *outageLog) checkForEnd(connected bool) {
	if connected && l.seen > 0 && l.degraded.CompareAndSwap(l.seen, 0) {
		l.logger.Info("sluice answers again", "degraded_calls", l.seen)
	}
	l.seen = l.degraded.Load()
}
