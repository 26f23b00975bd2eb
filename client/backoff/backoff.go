// Package backoff is for the callers of a rate-limited HTTP API. Its Transport
// repeats a request that was turned away, when the server says or after a
// growing, random delay.
package backoff

import (
	"cmp"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/sluicedb/sluice/client/internal/pause"
)

const (
	defaultAttempts   = 5
	defaultFirstDelay = 100 * time.Millisecond
	defaultMaxDelay   = 30 * time.Second
	// maxDrained bounds how much of a refused response is read so that its connection can be
	// reused.
	maxDrained = 4 << 10
)

// A Transport repeats a request after a 429, and after a 503 if the request is
// idempotent. When it gives up it returns the last response. The zero value is
// ready for use.
type Transport struct {
	// Base sends the requests. The default is http.DefaultTransport.
	Base http.RoundTripper
	// Attempts bounds how often a request is sent. The default is 5.
	Attempts int
	// FirstDelay is the most that the first retry waits without a Retry-After.
	// It doubles with each retry. The default is 100 ms.
	FirstDelay time.Duration
	// MaxDelay bounds one wait. A response that asks for more, or for more than
	// the request's deadline leaves, is returned at once. The default is 30 s.
	MaxDelay time.Duration
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	base := cmp.Or(t.Base, http.DefaultTransport)
	ctx := request.Context()
	maxDelay := positiveOr(t.MaxDelay, defaultMaxDelay)
	ceiling := min(positiveOr(t.FirstDelay, defaultFirstDelay), maxDelay)
	for attempt := 1; ; attempt++ {
		response, err := base.RoundTrip(request)
		if err != nil || attempt >= positiveOr(t.Attempts, defaultAttempts) || !mayRepeat(request, response) {
			return response, err
		}
		delay, told := retryAfter(response.Header)
		if !told {
			delay = rand.N(ceiling)
		}
		if delay > maxDelay || !pause.Fits(ctx, delay) {
			return response, nil
		}
		_, _ = io.CopyN(io.Discard, response.Body, maxDrained)
		_ = response.Body.Close()
		if err := pause.For(ctx, delay); err != nil {
			return nil, err
		}
		if request, err = rewind(request); err != nil {
			return nil, err
		}
		ceiling += min(ceiling, maxDelay-ceiling) // doubles up to maxDelay, without overflowing
	}
}

// CloseIdleConnections lets http.Client's method of that name reach the Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.Base}).CloseIdleConnections()
}

func positiveOr[Number int | time.Duration](value, fallback Number) Number {
	return cmp.Or(max(value, 0), fallback)
}

func mayRepeat(request *http.Request, response *http.Response) bool {
	if request.Body != nil && request.Body != http.NoBody && request.GetBody == nil {
		return false
	}
	// A 503 can come from a proxy after the request has had its effect.
	return response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusServiceUnavailable && isIdempotent(request)
}

func isIdempotent(request *http.Request) bool {
	switch request.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return request.Header.Get("Idempotency-Key") != ""
}

// retryAfter returns the delay that a Retry-After header asks for. It reports false if there is
// none, or if its time has already come, because obeying that would mean retrying with no pause.
func retryAfter(header http.Header) (delay time.Duration, told bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		delay = time.Duration(seconds) * time.Second
	} else if errors.Is(err, strconv.ErrRange) {
		delay = math.MaxInt64
	} else if date, err := http.ParseTime(text); err == nil {
		// Measuring from the server's own Date cancels any difference between the two clocks.
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		delay = date.Sub(now)
	}
	return delay, delay > 0
}

// rewind returns a copy of the request with a fresh body, since a RoundTripper may not change the
// original.
func rewind(request *http.Request) (_ *http.Request, err error) {
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		again.Body, err = request.GetBody()
	}
	return again, err
}
