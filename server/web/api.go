package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// An operation is an endpoint of the API, and the commands that it stands for.
type operation struct {
	byRule, byPolicy [][]byte
	fields           fieldSet
	answer           func(*exchange, http.ResponseWriter) error
}

const limitFields fieldSet = 1<<keyField | 1<<ruleField | 1<<policyField

var (
	take   = &operation{gateway.Words("RL.TAKE"), gateway.Words("RL.CHECK"), limitFields | 1<<costField | 1<<idField, (*exchange).answerTake}
	peek   = &operation{gateway.Words("RL.PEEK"), gateway.Words("RL.POLICY PEEK"), limitFields | 1<<costField, (*exchange).answerState}
	adjust = &operation{gateway.Words("RL.ADJUST"), gateway.Words("RL.POLICY ADJUST"), limitFields | 1<<deltaField | 1<<idField, (*exchange).answerState}
	reset  = &operation{gateway.Words("DEL"), gateway.Words("RL.POLICY RESET"), limitFields, (*exchange).answerReset}

	costWord, idWord = []byte("COST"), []byte("ID")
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
	if err := x.parse(&x.body, op.fields); err != nil {
		return err
	}
	hasRule, hasPolicy := x.given.has(ruleField), x.given.has(policyField)
	switch {
	case !x.given.has(keyField) || len(x.values[keyField]) == 0:
		return errors.New(`"key" is missing or empty`)
	case hasRule && hasPolicy, !hasRule && !hasPolicy && op != reset:
		return errors.New(`give either "rule" or "policy"`)
	case op == adjust && !x.given.has(deltaField):
		return errors.New(`"delta" is missing`)
	case hasRule:
		return x.parseRule()
	}
	return nil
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
	args := x.args[:0]
	if x.given.has(policyField) {
		args = append(append(args, op.byPolicy...), x.values[keyField], x.values[policyField])
	} else if args = append(append(args, op.byRule...), x.values[keyField]); op != reset {
		args = append(args, x.sharingRule)
	}
	if x.given.has(deltaField) {
		args = append(args, x.values[deltaField])
	}
	if x.given.has(costField) {
		args = append(args, costWord, x.values[costField])
	}
	if x.given.has(idField) {
		args = append(args, idWord, x.values[idField])
	}
	args = append(args, options...)
	x.args, x.outcomes = args, x.node.Decide(x.outcomes, user, args)
}

// decision returns the outcome, and adds what the request tells of the limit.
func (x *exchange) decision() (limitheader.Decision, error) {
	decision, err := gateway.Decision(&x.outcomes[0], 0)
	if !x.given.has(policyField) {
		decision.Quota, decision.Period = x.rule.Limit, x.rule.Period
		return decision, err
	}
	policy := x.node.Config().Policies.Policies().Find(x.values[policyField])
	if policy == nil {
		return decision, err
	}
	decision.Policy = policy.Name
	// A reply tells the limit that binds only by its capacity, which two may share.
	matches := 0
	for _, limit := range policy.LimitsFor(x.values[keyField]) {
		if limit.Capacity == decision.Limit {
			decision.Quota, decision.Period, matches = limit.Limit, limit.Period, matches+1
		}
	}
	if matches > 1 {
		decision.Quota, decision.Period = 0, 0
	}
	return decision, err
}

func (x *exchange) answerTake(w http.ResponseWriter) error {
	return x.answerDecision(w, http.StatusTooManyRequests)
}

// answerState is for a call that has succeeded even if a take would now be denied.
func (x *exchange) answerState(w http.ResponseWriter) error {
	return x.answerDecision(w, http.StatusOK)
}

func (x *exchange) answerDecision(w http.ResponseWriter, deniedStatus int) error {
	decision, err := x.decision()
	if err != nil {
		return err
	}
	status := deniedStatus
	if decision.Allowed {
		status = http.StatusOK
	}
	x.response.send(w, status, decision)
	return nil
}

func (x *exchange) answerReset(w http.ResponseWriter) error {
	if err := gateway.ReadRefusal(x.outcomes[0].Reply); err != nil {
		return err
	}
	answer := struct {
		Reset bool   `json:"reset"`
		Note  string `json:"note,omitempty"`
	}{Reset: true}
	if note, found := strings.CutPrefix(string(x.outcomes[0].Reply), "+OK "); found {
		answer.Note = strings.TrimSpace(note)
	}
	sendJSON(w, http.StatusOK, answer)
	return nil
}
