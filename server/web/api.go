package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// An exchange holds the buffers of one request and its response. It is pooled, and reused for later
// requests.
type exchange struct {
	requestBody
	node     *server.Server
	limited  io.LimitedReader
	body     bytes.Buffer
	args     [][]byte
	outcomes []server.Outcome
	// mayLackPolicy is set if the caller may have meant a subject of a policy, and not a plain key.
	mayLackPolicy bool

	response response
	// rule is the last rule that was parsed. It is kept because a client seldom uses many.
	rule     rule.Rule
	ruleText string
	// sharingRule is the rule's text for the command. It has the option that lets new keys share
	// limiters when memory is full, so that they are still limited.
	sharingRule []byte

	// query is the URL query of the last request to forward auth, and lastAuthOptions is its parsed
	// form.
	query           string
	lastAuthOptions *authOptions
	claims          claims
}

// An exchangePool keeps idle exchanges for reuse.
type exchangePool struct {
	node *server.Server
	idle sync.Pool
}

func (e *exchangePool) get() *exchange {
	if x, idle := e.idle.Get().(*exchange); idle {
		return x
	}
	return &exchange{node: e.node}
}

func (h *handler) api(w http.ResponseWriter, r *http.Request, op *operation) {
	user := h.guard.admit(w, r)
	if user == nil {
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		sendErrorMessage(w, http.StatusMethodNotAllowed, "use POST, with a JSON body")
		return
	}
	x := h.exchanges.get()
	defer h.exchanges.idle.Put(x)
	err := x.read(r, op)
	if err == nil {
		x.mayLackPolicy = op.checksKey && x.isUnknownPlainKey(user)
		x.call(op, user)
		err = gateway.ReadRefusal(x.outcomes[0].Reply)
	}
	if err == nil {
		err = op.answer(x, w)
	}
	if err != nil {
		if refusal, refused := errors.AsType[*gateway.ReplyError](err); refused && gateway.Unavailable(refusal) {
			h.Metrics.CountUnavailable("http")
		}
		sendError(w, err)
	}
}

var errLargeBody = fmt.Errorf("a body may have at most %d KiB", maxBodySize>>10)

func (x *exchange) readBody(r *http.Request) error {
	if r.ContentLength > maxBodySize {
		return errLargeBody
	}
	x.body.Reset()
	x.limited = io.LimitedReader{R: r.Body, N: maxBodySize + 1}
	_, err := x.body.ReadFrom(&x.limited)
	x.limited.R = nil // the pool must not keep the request alive
	switch {
	case err != nil:
		return errors.New("the body did not arrive in full")
	case x.body.Len() > maxBodySize:
		return errLargeBody
	}
	return nil
}

// read parses a request's body, and checks that its fields suit the operation.
func (x *exchange) read(r *http.Request, op *operation) error {
	if err := x.readBody(r); err != nil {
		return err
	}
	if err := x.parse(&x.body, op.required|op.optional); err != nil {
		return err
	}
	if err := x.require(op.required); err != nil {
		return err
	}
	if op.optional.has(cursorField) && x.require(1<<cursorField) != nil {
		x.set(cursorField, "0")
	}
	hasRule, hasPolicy := x.given.has(ruleField), x.given.has(policyField)
	switch {
	case hasRule && hasPolicy:
		return errors.New(`give either "rule" or "policy", and not both`)
	case !hasRule && !hasPolicy && op.needsLimit:
		return errors.New(`the call names no limit; give either "rule" or "policy"`)
	case hasPolicy && len(x.values[policyField]) == 0:
		return errors.New(`"policy" is empty; give a policy's name, or leave the field out`)
	case hasPolicy, !op.optional.has(policyField):
		return nil
	}
	for field := range (x.given & policyOnlyFields).all {
		return fmt.Errorf(`%q is only for a call under a "policy"`, fields[field].name)
	}
	if !hasRule {
		return nil
	}
	return x.parseRule()
}

func (x *exchange) parseRule() error {
	if x.ruleText != "" && x.ruleText == string(x.values[ruleField]) {
		return nil
	}
	text := string(x.values[ruleField])
	parsed, err := rule.Parse(text)
	if err == nil {
		parsed.SharesWhenFull = true
		x.rule, x.ruleText = parsed, text
		x.sharingRule = append(x.sharingRule[:0], parsed.String()...)
	}
	return err
}

var existsWord = []byte("EXISTS")

// isUnknownPlainKey reports whether a call gives neither a rule nor a policy, for a key that does
// not exist. A caller who forgets the policy makes such a call, which leaves the subject as it was.
func (x *exchange) isUnknownPlainKey(user *access.User) bool {
	if x.given&limitFields != 0 {
		return false
	}
	x.outcomes = x.node.Decide(x.outcomes, user, [][]byte{existsWord, x.values[keyField]})
	return string(x.outcomes[0].Reply) == ":0\r\n"
}

// call runs the operation's command with the body's fields as arguments, and leaves its outcome in
// x.outcomes.
func (x *exchange) call(op *operation, user *access.User, options ...[]byte) {
	words := op.command
	if op.byPolicy != nil && x.given.has(policyField) {
		words = op.byPolicy
	}
	x.args = append(x.args[:0], words...)
	args := x.appendArguments(x.args, x.given&(1<<keyField))
	if op.needsLimit && x.given.has(ruleField) {
		args = append(args, x.sharingRule)
	}
	args = append(x.appendArguments(args, x.given&^(1<<keyField|1<<ruleField)), options...)
	x.args = args
	x.outcomes = x.node.Decide(x.outcomes, user, args)
}

// decision returns the call's decision, with the policy's name or the rule's quota for the headers.
func (x *exchange) decision() (limitheader.Decision, error) {
	if x.given.has(policyField) {
		var name string
		if policy := x.node.Config().Policies.Policies().Find(x.values[policyField]); policy != nil {
			name = policy.Name
		}
		return gateway.PolicyDecision(&x.outcomes[0], name)
	}
	decision, err := gateway.Decision(&x.outcomes[0], 0)
	if x.given.has(ruleField) {
		decision.Quota, decision.Period = x.rule.Limit, x.rule.Period
	}
	return decision, err
}
