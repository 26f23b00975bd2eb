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

// An outage is a failure of the server, and not of the caller.
type outage struct {
	cause error
	// code is the first word of the server's reply, if it gave one.
	code string
	// late is the call, if it was sent and its reply may still come.
	late *flight
}

func (o *outage) Error() string        { return ErrUnavailable.Error() + ": " + o.cause.Error() }
func (o *outage) Unwrap() error        { return o.cause }
func (o *outage) Is(target error) bool { return target == ErrUnavailable }

// codeOf returns the code of an outage that the server replied with, or "".
func codeOf(err error) string {
	if failure, failed := errors.AsType[*outage](err); failed {
		return failure.code
	}
	return ""
}

// classify tells outages from mistakes. Any reply that is not known to be the
// server's own failure is a mistake, so that it cannot lead to an allow.
func (o *Options) classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("sluice: %w", err)
	}
	reply, replied := errors.AsType[*rueidis.RedisError](err)
	if !replied {
		return &outage{cause: err}
	}
	text := reply.Error()
	switch code, _, _ := strings.Cut(text, " "); code {
	case "TRYAGAIN", "UNKNOWN", "MISCONF", "OOM", "CLUSTERDOWN", "LOADING", "BUSY", "MOVED":
		return &outage{cause: err, code: code}
	}
	if strings.HasSuffix(text, "max number of clients reached") {
		return &outage{cause: err, code: "ERR"}
	}
	if o.Password != "" && strings.Contains(text, "unknown command") {
		// A server that does not know a command quotes its arguments.
		text = strings.ReplaceAll(text, o.Password, "***")
	}
	return errors.New("sluice: " + text)
}

// An outageLog tells when calls begin to be degraded, and when that has ended.
type outageLog struct {
	logger *slog.Logger
	// degraded counts the calls of the present outage, and seen is what it was at the last look.
	degraded atomic.Int64
	seen     int64
}

func (l *outageLog) note(outage error) {
	if l.degraded.Add(1) == 1 {
		l.logger.Warn("deciding without sluice", "error", outage)
	}
}

// lookForEnd ends an outage in which no call has been degraded since the last
// look. So a server that fails only some calls does not flood the log.
func (l *outageLog) lookForEnd(connected bool) {
	if connected && l.seen > 0 && l.degraded.CompareAndSwap(l.seen, 0) {
		l.logger.Info("sluice answers again", "degraded_calls", l.seen)
	}
	l.seen = l.degraded.Load()
}
