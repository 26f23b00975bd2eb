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

// A response is the reused memory of a decision's response.
type response struct {
	body   []byte
	values []string
	// date is the Date field of one second. net/http would word it anew each time.
	date   []string
	second int64
}

// send leaves the memory free, because net/http copies a header when it is written.
func (r *response) send(w http.ResponseWriter, status int, decision limitheader.Decision) {
	now := time.Now()
	if r.second != now.Unix() {
		r.second, r.date = now.Unix(), []string{now.UTC().Format(http.TimeFormat)}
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

type failure struct {
	Error string `json:"error"`
	// Code is the first word of a command's error.
	Code string `json:"code,omitempty"`
}

// refuse answers with a command's error, or with what is wrong with a request.
func refuse(w http.ResponseWriter, err error) {
	status, answer := http.StatusBadRequest, failure{Error: err.Error()}
	if refusal, ok := errors.AsType[*gateway.ReplyError](err); ok {
		answer = failure{refusal.Message, refusal.Code}
		if gateway.Unavailable(err) {
			status = http.StatusServiceUnavailable
		} else if gateway.Forbidden(err) {
			status = http.StatusForbidden
		}
	} else if errors.Is(err, errLargeBody) {
		status = http.StatusRequestEntityTooLarge
		hangUp(w)
	}
	sendJSON(w, status, answer)
}

// hangUp has the connection closed after the response.
func hangUp(w http.ResponseWriter) { w.Header().Set("Connection", "close") }

// turnAway answers a stranger, who may not keep a connection. A person who has opened the console gets a page.
func turnAway(w http.ResponseWriter, r *http.Request, status int, message string) {
	if hangUp(w); r.URL.Path == "/" && strings.Contains(field(r, "Accept"), "text/html") {
		console.Refuse(w, status, message)
	} else {
		fail(w, status, message)
	}
}

func fail(w http.ResponseWriter, status int, message string) {
	sendJSON(w, status, failure{Error: message})
}

func sendJSON[Answer any](w http.ResponseWriter, status int, answer Answer) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}
