package web

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/server/gateway"
)

// An operation is an endpoint of the API, and the commands that it stands for.
type operation struct {
	// byPolicy, if it is set, is for a request that names a policy.
	command, byPolicy  [][]byte
	required, optional fieldSet
	// needsLimit is set if a request must have either a rule or a policy.
	needsLimit bool
	// checksKey is set if the answer has a note for a plain key that did not exist.
	checksKey bool
	answer    func(*exchange, http.ResponseWriter) error
}

const (
	limitFields   fieldSet = 1<<ruleField | 1<<policyField
	subjectFields fieldSet = 1<<keyField | 1<<policyField
	costFields    fieldSet = 1<<costField | 1<<costsField
	// policyOnlyFields mean nothing without a policy.
	policyOnlyFields fieldSet = 1<<costsField | 1<<limitNameField | 1<<unitField
)

var (
	take = &operation{
		command: gateway.Words("RL.TAKE"), byPolicy: gateway.Words("RL.CHECK"), needsLimit: true,
		required: 1 << keyField, optional: limitFields | costFields | 1<<idField, answer: (*exchange).answerTake,
	}
	peek = &operation{
		command: gateway.Words("RL.PEEK"), byPolicy: gateway.Words("RL.POLICY PEEK"), needsLimit: true,
		required: 1 << keyField, optional: limitFields | costFields, answer: (*exchange).answerState,
	}
)

var operations = map[string]*operation{
	"/v1/take": take,
	"/v1/peek": peek,
	"/v1/adjust": {
		command: gateway.Words("RL.ADJUST"), byPolicy: gateway.Words("RL.POLICY ADJUST"), needsLimit: true,
		required: 1<<keyField | 1<<deltaField, optional: limitFields | 1<<limitNameField | 1<<unitField | 1<<idField, answer: (*exchange).answerState,
	},
	"/v1/reset": {
		command: gateway.Words("DEL"), byPolicy: gateway.Words("RL.POLICY RESET"),
		required: 1 << keyField, optional: limitFields, answer: (*exchange).answerReset,
	},
	"/v1/block": {
		command: gateway.Words("RL.BLOCK"), byPolicy: gateway.Words("RL.POLICY BLOCK"), checksKey: true,
		required: 1<<keyField | 1<<msField, optional: 1 << policyField, answer: (*exchange).answerBlock,
	},
	"/v1/takeall": {command: gateway.Words("RL.TAKEALL"), required: 1 << takesField, optional: 1 << idField, answer: (*exchange).answerTakeAll},
	"/v1/acquire": {command: gateway.Words("RL.ACQUIRE"), required: 1<<keyField | 1<<maxField | 1<<lifetimeField | 1<<holderField, answer: (*exchange).answerTake},
	"/v1/release": {command: gateway.Words("RL.RELEASE"), required: 1<<keyField | 1<<holderField, answer: answerFlag("released")},
	"/v1/reserve": {
		command: gateway.Words("RL.RESERVE"), required: 1 << subjectsField, optional: 1<<costsField | 1<<ttlField | 1<<idField, answer: (*exchange).answerDocument,
	},
	"/v1/settle": {command: gateway.Words("RL.SETTLE"), required: 1 << ticketField, optional: 1 << costsField, answer: answerFlag("settled")},
	"/v1/usage":  {command: gateway.Words("RL.POLICY USAGE"), required: subjectFields, answer: (*exchange).answerDocument},
	"/v1/assign": {
		command: gateway.Words("RL.POLICY ASSIGN"), required: subjectFields,
		optional: 1<<planField | 1<<ownLimitsField | 1<<anchorField | 1<<ttlField, answer: (*exchange).answerDocument,
	},
	"/v1/assignments": {
		command: gateway.Words("RL.POLICY ASSIGNMENTS"), required: 1 << policyField, optional: 1<<cursorField | 1<<countField, answer: (*exchange).answerDocument,
	},
	"/v1/grant": {
		command: gateway.Words("RL.POLICY GRANT"), required: subjectFields | 1<<nameField | 1<<amountField,
		optional: 1<<idField | 1<<ttlField, answer: (*exchange).answerDocument,
	},
}

func (x *exchange) answerTake(w http.ResponseWriter) error {
	return x.answerDecision(w, http.StatusTooManyRequests)
}

// answerState answers 200 even if a take would now be denied, since the call itself has succeeded.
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
	answer := struct {
		Reset bool   `json:"reset"`
		Note  string `json:"note,omitempty"`
	}{Reset: true}
	if note, found := strings.CutPrefix(string(x.outcomes[0].Reply), "+OK "); found {
		answer.Note = strings.TrimSpace(note)
	}
	// A caller who forgets the policy deletes a key that never existed, and the subject stays limited.
	if !x.given.has(ruleField) && string(x.outcomes[0].Reply) == ":0\r\n" {
		answer.Note = "there was no such key; to reset a subject of a policy, give the policy too"
	}
	sendJSON(w, http.StatusOK, answer)
	return nil
}

func (x *exchange) answerBlock(w http.ResponseWriter) error {
	answer := struct {
		Blocked bool   `json:"blocked"`
		Note    string `json:"note,omitempty"`
	}{Blocked: string(x.values[msField]) != "0"}
	if x.mayLackPolicy && len(x.node.Config().Policies.Policies().All()) > 0 {
		answer.Note = "there was no such key; to block a subject of a policy or lift its block, give the policy too"
	}
	sendJSON(w, http.StatusOK, answer)
	return nil
}

// answerFlag is for a command that tells only whether it has acted.
func answerFlag(name string) func(*exchange, http.ResponseWriter) error {
	return func(x *exchange, w http.ResponseWriter) error {
		decision, err := gateway.Decision(&x.outcomes[0], 0)
		if err == nil {
			sendJSON(w, http.StatusOK, map[string]bool{name: decision.Allowed})
		}
		return err
	}
}

// statusOf returns a decision's status, and sets Retry-After for a denial that will end.
func statusOf(w http.ResponseWriter, allowed bool, wait int64) int {
	if allowed {
		return http.StatusOK
	}
	if wait >= 0 {
		w.Header().Set("Retry-After", strconv.FormatInt((wait+999)/1000, 10))
	}
	return http.StatusTooManyRequests
}

func (x *exchange) answerDocument(w http.ResponseWriter) error {
	outcome, status := &x.outcomes[0], http.StatusOK
	document := ratelimit.DocumentIn(outcome.Reply)
	if document == nil {
		return errors.New("the reply is not a document")
	}
	if len(outcome.Decisions) > 0 {
		status = statusOf(w, outcome.Decisions[0].Allowed(), outcome.Decisions[0].Wait)
	}
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write(append(document, '\n'))
	return nil
}

func (x *exchange) answerTakeAll(w http.ResponseWriter) error {
	type decision struct {
		Allowed   bool  `json:"allowed"`
		Limit     int64 `json:"limit"`
		Remaining int64 `json:"remaining"`
		Wait      int64 `json:"wait_ms"`
		Reset     int64 `json:"reset_ms"`
	}
	answer := struct {
		Allowed   bool       `json:"allowed"`
		Wait      int64      `json:"wait_ms"`
		Decisions []decision `json:"decisions"`
	}{Allowed: true, Wait: ratelimit.LongestWait(x.outcomes[0].Decisions)}
	for _, d := range x.outcomes[0].Decisions {
		answer.Allowed = answer.Allowed && d.Allowed()
		answer.Decisions = append(answer.Decisions, decision{d.Allowed(), d.Limit, d.Remaining, d.Wait, d.Reset})
	}
	sendJSON(w, statusOf(w, answer.Allowed, answer.Wait), answer)
	return nil
}
