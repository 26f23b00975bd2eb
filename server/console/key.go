package console

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

// A target is a key, or with Policy a subject of that policy.
type target struct {
	Key    keyText `json:"key"`
	Policy string  `json:"policy,omitempty"`
	DB     int     `json:"db,omitempty"`
}

// A lookUp may give a plain key's rule, which is not stored since it travels with each call.
type lookUp struct {
	target
	Rule string `json:"rule"`
}

// A keyState has those of its optional parts that fit its Type, which is as TYPE gives it.
type keyState struct {
	Type          string        `json:"type"`
	BlockedMillis int64         `json:"blocked_ms"`
	TTLMillis     int64         `json:"ttl_ms,omitempty"`
	Limiter       *limiterState `json:"limiter,omitempty"`
	Holders       *holdersState `json:"holders,omitempty"`
	Peek          *peek         `json:"peek,omitempty"`
	Subject       *subjectState `json:"subject,omitempty"`
}

type limiterState struct {
	Algorithm        string `json:"algorithm"`
	Used             int64  `json:"used"`
	ChargedMillisAgo int64  `json:"charged_ms_ago"`
	ResetMillis      int64  `json:"reset_ms"`
}

type holdersState struct {
	Count int64    `json:"count"`
	Shown []holder `json:"shown"`
}

type holder struct {
	Name      keyText `json:"name"`
	TTLMillis int64   `json:"ttl_ms"`
}

type peek struct {
	Allowed     bool  `json:"allowed"`
	Limit       int64 `json:"limit"`
	Remaining   int64 `json:"remaining"`
	WaitMillis  int64 `json:"wait_ms"`
	ResetMillis int64 `json:"reset_ms"`
}

func peekOf(d ratelimit.Decision) peek {
	return peek{d.Allowed(), d.Limit, d.Remaining, d.Wait, d.Reset}
}

// A subjectState has the answers of /v1/usage and /v1/peek, and what the page needs for its forms.
type subjectState struct {
	Usage      subject.Usage       `json:"usage"`
	Peeks      map[string]peek     `json:"peeks"`
	Assignment *subject.Assignment `json:"assignment,omitempty"`
	Plans      []string            `json:"plans"`
	Shadow     bool                `json:"shadow"`
	Global     bool                `json:"global"`
}

func (s session) inspect(l lookUp) (keyState, error) {
	if l.Policy != "" {
		return s.inspectSubject(l.target)
	}
	state, err := s.inspectKey(l.target)
	if err != nil || l.Rule == "" || state.Limiter == nil && state.Type != keyspace.None.String() {
		return state, err
	}
	outcomes, err := s.run(l.DB, []string{"rl.peek", string(l.Key), l.Rule})
	if err == nil {
		state.Peek = new(peekOf(outcomes[0].Decisions[0]))
	}
	return state, err
}

func (s session) inspectSubject(t target) (keyState, error) {
	ask := func(subcommand string) []string { return []string{"rl.policy", subcommand, string(t.Key), t.Policy} }
	outcomes, err := s.run(t.DB, ask("usage"), ask("peek"), ask("assignment"))
	if err != nil {
		return keyState{}, err
	}
	state := &subjectState{Peeks: make(map[string]peek), Plans: []string{policy.DefaultPlan}}
	for _, limit := range outcomes[1].Limits {
		state.Peeks[limit.Name] = peekOf(limit.Decision)
	}
	if p := s.policies().Find([]byte(t.Policy)); p != nil {
		state.Plans, state.Shadow, state.Global = append(state.Plans, planNames(p.Plans)...), p.Shadow, p.Global
	}
	err = cmp.Or(json.Unmarshal(ratelimit.DocumentIn(outcomes[0].Reply), &state.Usage), json.Unmarshal(ratelimit.DocumentIn(outcomes[2].Reply), &state.Assignment))
	return keyState{Type: keyspace.Subject.String(), BlockedMillis: state.Usage.Blocked, Peek: new(peekOf(outcomes[1].Decisions[0])), Subject: state}, err
}

func (s session) inspectKey(t target) (keyState, error) {
	outcomes, err := s.run(t.DB, []string{"type", string(t.Key)}, []string{"pttl", string(t.Key)})
	if err != nil {
		return keyState{}, err
	}
	state := keyState{Type: replyOf(outcomes[0]).String()}
	if state.Type != keyspace.Limiter.String() && state.Type != keyspace.Concurrency.String() {
		state.TTLMillis = replyOf(outcomes[1]).Int()
		return state, nil
	}
	reply, err := s.call(t.DB, "rl.inspect", string(t.Key))
	if err != nil || reply.Count <= 0 { // it may have been restored since
		return keyState{Type: keyspace.None.String()}, err
	}
	fields := reply.Map()
	if _, hasHolders := fields["holders"]; hasHolders {
		state.Holders = readHolders(fields)
		return state, nil
	}
	state.BlockedMillis = fields["blocked_ms"].Int()
	state.Limiter = &limiterState{
		Algorithm: fields["algorithm"].String(), Used: fields["used_at_last_charge"].Int(), ChargedMillisAgo: fields["last_charge_ms_ago"].Int(),
		// As in RL.PEEK, a limiter is not restored before its block ends.
		ResetMillis: longer(fields["reset_ms"].Int(), state.BlockedMillis),
	}
	return state, nil
}

// longer compares two times of a reply, where -1 is never, and so the largest without a sign.
func longer(a, b int64) int64 { return int64(max(uint64(a), uint64(b))) }

func readHolders(fields map[string]redcon.RESP) *holdersState {
	state := &holdersState{Count: fields["held"].Int(), Shown: []holder{}}
	for pair := range fields["holders"].ForEach {
		parts := items(pair)
		state.Shown = append(state.Shown, holder{keyText(parts[0].String()), parts[1].Int()})
	}
	return state
}
