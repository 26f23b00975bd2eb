package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"

	"github.com/sluicedb/sluice/server/gateway"
)

// maxBodySize has room for a key of 12 KiB with each byte escaped.
const maxBodySize = 64 << 10

// A statusError is an error with a status other than 400.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return e.message }

// get serves what answer returns, as JSON.
func get[Caller, Answer any](callerOf func(*http.Request) Caller, answer func(Caller) (Answer, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(callerOf(r))
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, result)
	})
}

// post is get for a request with a JSON body.
func post[Caller, Body, Answer any](callerOf func(*http.Request) Caller, answer func(Caller, Body) (Answer, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := readJSON[Body](w, r)
		if err != nil {
			writeError(w, err)
			return
		}
		get(callerOf, func(caller Caller) (Answer, error) { return answer(caller, body) }).ServeHTTP(w, r)
	})
}

func readJSON[Body any](w http.ResponseWriter, r *http.Request) (body Body, err error) {
	// Another site's form cannot send this type.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return body, statusError{http.StatusUnsupportedMediaType, "the Content-Type must be application/json"}
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodySize))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if tooLarge, is := errors.AsType[*http.MaxBytesError](err); is {
		return body, statusError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body may have at most %d bytes", tooLarge.Limit)}
	}
	if errors.Is(err, errBadEscape) {
		return body, err
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is && wrong.Field != "" && reflect.Zero(wrong.Type).CanInt() {
		return body, fmt.Errorf("%s must be a whole number within its bounds", wrong.Field)
	}
	if err != nil {
		return body, fmt.Errorf("the body is not the JSON that this call takes: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, errors.New("the body goes on after its JSON object")
	}
	return body, nil
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if refused, is := errors.AsType[statusError](err); is {
		status = refused.status
	} else if _, is := errors.AsType[*gateway.ReplyError](err); is && gateway.Unavailable(err) {
		status = http.StatusServiceUnavailable
	} else if gateway.Forbidden(err) {
		status = http.StatusForbidden
	}
	writeJSON(w, status, map[string]string{"error": strings.TrimPrefix(err.Error(), "ERR ")})
}

func writeJSON[Value any](w http.ResponseWriter, status int, value Value) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has left
}
