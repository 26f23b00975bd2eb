package console

import (
	"errors"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// A target is a key, or with Policy a subject of that policy.
type target struct {
	Key    keyText `json:"key"`
	Policy string  `json:"policy,omitempty"`
}

// A keyState describes each key of a target: one, or one for each limit of its policy.
type keyState struct {
	Keys []storedKey `json:"keys"`
	Plan string      `json:"plan,omitempty"`
}

type storedKey struct {
	// Type is as TYPE gives it. A key that is no limiter has only this and TTLMillis.
	Type      string `json:"type"`
	TTLMillis int64  `json:"ttl_ms,omitempty"`
	Limiter   *usage `json:"limiter,omitempty"`
	// Quota is known only under a policy, for other rules travel with each call.
	Quota *quota `json:"quota,omitempty"`
}

type usage struct {
	Algorithm        string `json:"algorithm"`
	Used             int64  `json:"used"`
	ChargedMillisAgo int64  `json:"charged_ms_ago"`
	ResetMillis      int64  `json:"reset_ms"`
	BlockedMillis    int64  `json:"blocked_ms"`
}

type quota struct {
	Name      string `json:"name"`
	Rule      string `json:"rule"`
	Limit     int64  `json:"limit"`
	Remaining int64  `json:"remaining"`
}

func (s session) inspect(t target) (keyState, error) {
	if t.Policy == "" {
		stored, err := s.describe(string(t.Key))
		return keyState{Keys: []storedKey{stored}}, err
	}
	reply, err := s.call("rl.policy", "usage", string(t.Key), t.Policy)
	if err != nil {
		return keyState{}, err
	}
	whole := reply.Map()
	state, blocked := keyState{Keys: []storedKey{}, Plan: whole["plan"].String()}, whole["blocked_ms"].Int()
	for limit := range whole["limits"].ForEach {
		fields := limit.Map()
		stored := storedKey{Type: keyspace.None.String(), Quota: &quota{
			Name: fields["name"].String(), Rule: fields["rule"].String(), Limit: fields["limit"].Int(), Remaining: fields["remaining"].Int(),
		}}
		if used := fields["used"].Int(); used > 0 || blocked != 0 {
			stored.Type, stored.Limiter = keyspace.Limiter.String(), &usage{Used: used, ResetMillis: fields["reset_ms"].Int(), BlockedMillis: blocked}
		}
		if blocked != 0 {
			stored.Quota.Remaining = 0
		}
		state.Keys = append(state.Keys, stored)
	}
	return state, nil
}

func (s session) describe(key string) (storedKey, error) {
	kind, err := s.call("type", key)
	if err != nil {
		return storedKey{}, err
	}
	stored := storedKey{Type: kind.String()}
	if stored.Type != keyspace.Limiter.String() {
		ttl, err := s.call("pttl", key)
		stored.TTLMillis = ttl.Int()
		return stored, err
	}
	reply, err := s.call("rl.inspect", key)
	if err != nil || reply.Count <= 0 { // it may have been restored since
		return storedKey{Type: "none"}, err
	}
	fields := reply.Map()
	stored.Limiter = &usage{
		Algorithm: fields["algorithm"].String(), Used: fields["used_at_last_charge"].Int(), ChargedMillisAgo: fields["last_charge_ms_ago"].Int(),
		ResetMillis: fields["reset_ms"].Int(), BlockedMillis: fields["blocked_ms"].Int(),
	}
	return stored, nil
}

func (s session) reset(t target) (receipt, error) {
	if t.Policy == "" {
		return s.change("del", string(t.Key))
	}
	return s.change("rl.policy", "reset", string(t.Key), t.Policy)
}

type blockOrder struct {
	target
	// Millis is as RL.BLOCK takes it. It must be given, for 0 lifts a block.
	Millis *int64 `json:"ms"`
}

func (s session) block(order blockOrder) (receipt, error) {
	if order.Millis == nil {
		return receipt{}, errors.New("give ms: the length of the block, -1 for until lifted, or 0 to lift it")
	}
	t, millis := order.target, strconv.FormatInt(*order.Millis, 10)
	if t.Policy == "" {
		return s.change("rl.block", string(t.Key), millis)
	}
	return s.change("rl.policy", "block", string(t.Key), t.Policy, millis)
}

// A receipt has a change's status reply, if it got one. That says when a reset is only local.
type receipt struct {
	Outcome string `json:"outcome,omitempty"`
}

func (s session) change(words ...string) (receipt, error) {
	reply, err := s.call(words...)
	if reply.Type != redcon.String {
		return receipt{}, err
	}
	return receipt{reply.String()}, nil
}
