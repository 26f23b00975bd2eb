package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server/console"
	"github.com/sluicedb/sluice/server/gateway"
)

// jsonType is shared by all responses, which only read it.
var jsonType = []string{"application/json"}

// A response holds the reusable buffers for writing a decision.
type response struct {
	body   []byte
	values []string
	// date is the Date header for the current second, which net/http would format again for each
	// response.
	date   []string
	second int64
}

// send writes a decision. The buffers can be reused afterwards, because net/http copies the header
// when it is written.
func (r *response) send(w http.ResponseWriter, status int, decision limitheader.Decision) {
	now := time.Now()
	if r.second != now.Unix() {
		r.second = now.Unix()
		r.date = []string{now.UTC().Format(http.TimeFormat)}
	}
	header := w.Header()
	header["Content-Type"], header["Date"] = jsonType, r.date
	r.values = r.values[:0]
	for name, value := range decision.Fields(now) {
		if status != http.StatusOK || name != "Retry-After" {
			r.values = append(r.values, value)
			header[name] = r.values[len(r.values)-1:]
		}
	}
	body := strconv.AppendBool(append(r.body[:0], `{"allowed":`...), decision.Allowed)
	body = strconv.AppendInt(append(body, `,"limit":`...), decision.Limit, 10)
	body = strconv.AppendInt(append(body, `,"remaining":`...), decision.Remaining, 10)
	body = strconv.AppendInt(append(body, `,"wait_ms":`...), decision.Wait, 10)
	body = strconv.AppendInt(append(body, `,"reset_ms":`...), decision.Reset, 10)
	if decision.Name != "" {
		// A limit's name has no character that JSON must escape.
		body = append(append(append(body, `,"name":"`...), decision.Name...), '"')
	}
	body = append(body, "}\n"...)
	r.body = body
	w.WriteHeader(status)
	_, _ = w.Write(r.body)
}

type errorBody struct {
	Error string `json:"error"`
	// Code is the first word of a command's error.
	Code string `json:"code,omitempty"`
}

// sendError answers with a command's error, or with what is wrong with a request.
func sendError(w http.ResponseWriter, err error) {
	status, answer := http.StatusBadRequest, errorBody{Error: err.Error()}
	if refusal, ok := errors.AsType[*gateway.ReplyError](err); ok {
		answer = errorBody{refusal.Message, refusal.Code}
		if gateway.Unavailable(err) {
			status = http.StatusServiceUnavailable
		} else if gateway.Forbidden(err) {
			status = http.StatusForbidden
		}
	} else if errors.Is(err, errLargeBody) {
		status = http.StatusRequestEntityTooLarge
		closeAfterResponse(w)
	}
	sendJSON(w, status, answer)
}

// closeAfterResponse has the connection closed after the response.
func closeAfterResponse(w http.ResponseWriter) { w.Header().Set("Connection", "close") }

// rejectAndClose answers a client that is not let in, and closes its connection. A person who has
// opened the console gets a page instead of JSON.
func rejectAndClose(w http.ResponseWriter, r *http.Request, status int, message string) {
	closeAfterResponse(w)
	if r.URL.Path == "/" && strings.Contains(headerValue(r, "Accept"), "text/html") {
		console.Refuse(w, status, message)
	} else {
		sendErrorMessage(w, status, message)
	}
}

func sendErrorMessage(w http.ResponseWriter, status int, message string) {
	sendJSON(w, status, errorBody{Error: message})
}

func sendJSON[Answer any](w http.ResponseWriter, status int, answer Answer) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}
