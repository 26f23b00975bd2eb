package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

// These are the HTTP endpoints of envoyproxy/ratelimit.

// envoyHealth answers OK even in an outage, because deployments of that service use it as a
// liveness probe.
func envoyHealth(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") }

// envoyJSON answers a request of Envoy's rate limit service in protobuf's JSON form.
func (h *handler) envoyJSON(w http.ResponseWriter, r *http.Request) {
	user := h.guard.admit(w, r)
	if user == nil {
		return
	}
	request, err := h.readEnvoyRequest(r)
	if err != nil {
		sendError(w, err)
		return
	}
	response, err := h.envoy.Decide(r.Context(), user, request)
	var body []byte
	if err == nil {
		body, err = protojson.Marshal(response)
	}
	switch failure := status.Convert(err); failure.Code() {
	case codes.OK:
		w.Header()["Content-Type"] = jsonType
		if response.GetOverallCode() == rls.RateLimitResponse_OVER_LIMIT {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = w.Write(body)
	case codes.PermissionDenied:
		sendErrorMessage(w, http.StatusForbidden, failure.Message())
	case codes.Unavailable:
		sendErrorMessage(w, http.StatusServiceUnavailable, failure.Message())
	default:
		sendErrorMessage(w, http.StatusBadRequest, failure.Message())
	}
}

func (h *handler) readEnvoyRequest(r *http.Request) (*rls.RateLimitRequest, error) {
	x := h.exchanges.get()
	defer h.exchanges.idle.Put(x)
	if err := x.readBody(r); err != nil {
		return nil, err
	}
	// Refusing bytes that are not UTF-8 would let their sender through a proxy that fails open.
	body := bytes.ToValidUTF8(x.body.Bytes(), []byte("\ufffd"))
	request := new(rls.RateLimitRequest)
	if err := protojson.Unmarshal(body, request); err != nil {
		return nil, fmt.Errorf("the body is not a RateLimitRequest in JSON: %.256w", err)
	}
	return request, nil
}
