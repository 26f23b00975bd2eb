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

// An exchange is the reused memory of one request.
type exchange struct {
	order
	node     *server.Server
	limited  io.LimitedReader
	body     bytes.Buffer
	args     [][]byte
	outcomes []server.Outcome

	response response
	// rule is the last one parsed, for a client seldom has many.
	rule     rule.Rule
	ruleText string
	// sharingRule is the rule as it is sent, so that it goes on limiting when memory is full.
	sharingRule []byte

	// query is that of the last request to forward auth, and lastCheckpoint is what it asks for.
	query          string
	lastCheckpoint *checkpoint
	claims         claims
}

// exchanges lends out exchanges.
type exchanges struct {
	node *server.Server
	idle sync.Pool
}

func (e *exchanges) get() *exchange {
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
		fail(w, http.StatusMethodNotAllowed, "use POST, with a JSON body")
		return
	}
	x := h.exchanges.get()
	defer h.exchanges.idle.Put(x)
	err := x.read(r, op)
	if err == nil {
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
		refuse(w, err)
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
	switch x.limited.R = nil; {
	case err != nil:
		return errors.New("the body did not arrive in full")
	case x.body.Len() > maxBodySize:
		return errLargeBody
	}
	return nil
}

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
	case hasRule && hasPolicy, !hasRule && !hasPolicy && op.needsLimit:
		return errors.New(`give either "rule" or "policy"`)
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
		x.rule, x.ruleText, x.sharingRule = parsed, text, append(x.sharingRule[:0], parsed.String()...)
	}
	return err
}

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
	x.args, x.outcomes = args, x.node.Decide(x.outcomes, user, args)
}

// decision returns the outcome, and adds what the request tells of the limit.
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
