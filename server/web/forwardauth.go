package web

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server/gateway"
)

const (
	// proxyField is the header with a proxy's credentials. Host, Origin and Authorization may come
	// from the proxy's caller, so they say nothing about who is asking. A browser lets no page send
	// a header whose name starts with Sec-, so this one also replaces the guard's checks of Host
	// and Origin.
	proxyField = "Sec-Sluice-Authorization"
	// statusField has the status that the caller of a denied request should get.
	statusField = "Sluice-Status"

	// maxDelay bounds how long a request waits for its turn in a leaky queue.
	maxDelay = 20 * time.Second
)

var (
	takeSecret    = &operation{byPolicy: gateway.Words("RL.CHECKSECRET")}
	adjust        = operations["/v1/adjust"]
	maxWaitOption = gateway.Words(fmt.Sprint("MAXWAIT ", maxDelay.Milliseconds()))
	noQueueOption = gateway.Words("NOQUEUE")
)

// An authRequest is a request that a proxy asks about.
type authRequest struct {
	*exchange
	*authOptions
	user   *access.User
	policy *policy.Policy
}

func (h *handler) forwardAuth(w http.ResponseWriter, r *http.Request) {
	credentials := headerValue(r, proxyField)
	user := gateway.Authenticate(h.guard.users(), credentials)
	if credentials == "" || user == nil {
		const message = "the proxy must send " + proxyField + `, with its credentials, or "none" if the node has no password`
		h.mistakes.report(r, badCredentials, message)
		rejectAndClose(w, r, http.StatusUnauthorized, message)
		return
	}
	p := authRequest{exchange: h.exchanges.get(), user: user}
	defer h.exchanges.idle.Put(p.exchange)
	if kind, err := h.answerProxy(w, r, &p); err != nil {
		h.mistakes.report(r, kind, err.Error())
		sendError(w, err)
	}
}

// answerProxy answers a request, unless the proxy has made a mistake.
func (h *handler) answerProxy(w http.ResponseWriter, r *http.Request, p *authRequest) (_ mistake, err error) {
	if p.authOptions, err = p.authOptionsOf(r.URL.RawQuery); err != nil {
		return badRequest, err
	}
	var addressPolicy *policy.Policy
	p.policy, err = h.findPolicy(p.policyName)
	if err == nil && p.addressPolicyName != "" {
		addressPolicy, err = h.findPolicy(p.addressPolicyName)
	}
	if err != nil {
		return unknownPolicy, err
	}
	if p.isPreflight(r) {
		w.WriteHeader(http.StatusOK)
		return "", nil
	}
	switch err := p.claims.gather(r, p.authOptions, p.policy, addressPolicy); {
	case errors.Is(err, errManyKeys):
		// This is the caller's doing, and no mistake of the proxy.
		sendErrorMessage(w, p.denialStatus(w, http.StatusBadRequest), err.Error())
		return "", nil
	case err != nil:
		return badRequest, err
	}
	switch decision, err := h.decideInTime(w, p); {
	case errors.Is(err, errAlreadyAnswered):
	case gateway.Queued(err):
		w.WriteHeader(http.StatusTooEarly)
	case gateway.Unavailable(err):
		h.answerUndecided(w, p.authOptions, p.policy)
	case gateway.Forbidden(err):
		return badCredentials, err
	case err != nil:
		return badRequest, err
	case awaitTurn(r, &decision):
		p.response.send(w, http.StatusOK, decision)
	default:
		p.response.send(w, p.denialStatus(w, http.StatusTooManyRequests), decision)
	}
	return "", nil
}

func (h *handler) findPolicy(name string) (*policy.Policy, error) {
	if found := h.node.Config().Policies.Policies().Find([]byte(name)); found != nil {
		return found, nil
	}
	return nil, &gateway.ReplyError{Code: "ERR", Message: fmt.Sprintf("unknown policy %.40q; policies come from the file that --policies names", name)}
}

var errAlreadyAnswered = errors.New("the request was answered without its decision")

// decideInTime answers by the policy's on_failure if the proxy's timeout passes first. A decision
// cannot be cancelled, so it is awaited even then. That way, the bound on connections also bounds
// the requests that wait for a node that hangs.
func (h *handler) decideInTime(w http.ResponseWriter, p *authRequest) (limitheader.Decision, error) {
	if p.timeout == 0 {
		return p.decide()
	}
	answered := make(chan struct{})
	options, policy := p.authOptions, p.policy
	timer := time.AfterFunc(p.timeout, func() {
		defer close(answered)
		closeAfterResponse(w)
		h.answerUndecided(w, options, policy)
		_ = http.NewResponseController(w).Flush() // fails only if the proxy has gone
	})
	decision, err := p.decide()
	if !timer.Stop() {
		<-answered
		err = errAlreadyAnswered
	}
	return decision, err
}

// decide charges every claim, and returns the decision of the one that binds.
//
// The subjects lie in different shards, and cannot be charged in one step. So all but the first are
// peeked at beforehand, and one that would deny is moved to the front. If another request comes in
// between and a later claim denies after all, the earlier ones are refunded.
func (p *authRequest) decide() (binding limitheader.Decision, _ error) {
	list, passed := p.claims.list, 1
	for ; passed < len(list); passed++ {
		decision, err := p.ask(peek, &list[passed])
		if err != nil {
			return decision, err
		}
		if !decision.Allowed || decision.Wait > maxDelay.Milliseconds() {
			list[0], list[passed] = list[passed], list[0]
			break
		}
	}
	for i := range list {
		if list[i].blockOnly && 0 < i && i < passed {
			continue // the peek has already found no block
		}
		decision, err := p.take(&list[i])
		if gateway.Queued(err) || err == nil && !decision.Allowed {
			p.refund(list[:i])
		}
		if err != nil || !decision.Allowed {
			return decision, err
		}
		if i == 0 || bindsBefore(decision, binding) {
			binding = decision
		}
	}
	return binding, nil
}

// refund gives back what claims have taken. If that fails they stay charged, which admits nothing extra.
func (p *authRequest) refund(taken []claim) {
	for i := range taken {
		// A shadow policy's answer does not show whether it has charged anything.
		if c := &taken[i]; !c.blockOnly && !c.policy.Shadow {
			p.setSubject(c)
			if c.secret {
				// Only the digest was charged. A refund to the key itself would also reach any subject of that name.
				p.values[keyField] = policy.AppendDigest(p.values[keyField][:0], c.subject)
			}
			p.requestBody.set(deltaField, "-"+cmp.Or(p.cost, "1"))
			// The proxy's own user has been allowed the take. But its role may forbid refunds, and its keys
			// cannot match a digest.
			p.call(adjust, &access.User{Name: p.user.Name, Role: access.App})
		}
	}
}

func (p *authRequest) take(c *claim) (limitheader.Decision, error) {
	op := take
	if c.secret {
		op = takeSecret
	}
	return p.ask(op, c)
}

func (p *authRequest) ask(op *operation, c *claim) (limitheader.Decision, error) {
	p.setSubject(c)
	var options [][]byte
	switch {
	case !p.mayWait && !c.blockOnly:
		options = noQueueOption
	case op != peek:
		options = maxWaitOption
	}
	if c.blockOnly {
		p.requestBody.set(costField, "0")
	} else if p.cost != "" {
		p.requestBody.set(costField, p.cost)
	}
	p.call(op, p.user, options...)
	return gateway.PolicyDecision(&p.outcomes[0], c.policy.Name)
}

// setSubject starts the fields of a call on a claim.
func (p *authRequest) setSubject(c *claim) {
	p.given = 1 << keyField
	p.values[keyField] = append(p.values[keyField][:0], c.subject...)
	p.requestBody.set(policyField, c.policy.Name)
}

// bindsBefore compares two decisions that allow. That of an unlimited subject never binds.
func bindsBefore(a, b limitheader.Decision) bool {
	if a.Limit < 0 || b.Limit < 0 {
		return b.Limit < 0
	}
	return limiter.Decision{Remaining: a.Remaining, Wait: a.Wait}.BindsBefore(limiter.Decision{Remaining: b.Remaining, Wait: b.Wait})
}

// awaitTurn reports whether the request may go on. A proxy cannot be told to wait for a turn in a
// leaky queue, so the answer to it is delayed instead.
func awaitTurn(r *http.Request, decision *limitheader.Decision) bool {
	if decision.Allowed && decision.Wait > 0 {
		select {
		case <-time.After(time.Duration(decision.Wait) * time.Millisecond):
		case <-r.Context().Done():
			decision.Allowed = false
		}
	}
	return decision.Allowed
}

// answerUndecided answers by the policy's on_failure. It sets Content-Length, so that the answer is
// complete as soon as it is flushed.
func (h *handler) answerUndecided(w http.ResponseWriter, options *authOptions, policy *policy.Policy) {
	closed := policy.FailClosed && !policy.Shadow
	h.Metrics.CountUndecided(policy.Name, closed)
	header := w.Header()
	if !closed {
		header.Set("Content-Length", "0")
		w.WriteHeader(http.StatusOK)
		return
	}
	const body = `{"error":"the rate limiter cannot decide at present"}` + "\n"
	header["Content-Type"] = jsonType
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Retry-After", "1")
	w.WriteHeader(options.denialStatus(w, http.StatusServiceUnavailable))
	_, _ = io.WriteString(w, body)
}
