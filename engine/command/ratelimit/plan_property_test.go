package ratelimit_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/shard/commit"
	"github.com/sluicedb/sluice/test/commandtest"
)

// A limitKind is a limit whose amount differs by plan and by edit.
type limitKind struct {
	name, unit, format string
	usual              int64
}

var limitKinds = []limitKind{
	{"rps", "", "%d/2s", 40},
	{"recent", "", "log:%d/3s", 60},
	{"bucket", "tokens", "%d/7s", 3000},
	{"window", "tokens", "fixed:%d/5s", 3000},
	{"sliding", "cents", "sliding:%d/4s", 2000},
	{"exact", "cents", "log:%d/6s", 3000},
	{"budget", "cents", "fixed:%d/PERIOD", 30000},
	{"streams", "", "%d", 25},
}

var modelSubjects = []string{"a", "b", "{b}c"}

// A planTrial makes random calls on a node and on the plain model, and compares all usage after each.
type planTrial struct {
	*rand.Rand
	commandtest.PolicyNode
	// kinds is in the order of the file, and plans has each plan's amounts.
	kinds   []limitKind
	plans   map[string]map[string]int64
	period  string
	penalty []int64

	subjects map[string]*plainSubject
	tickets  []modelTicket
	// retries are calls with IDs that were allowed in the last minute.
	retries []retry
	counts  map[string]int
	log     keptLog
}

type modelTicket struct {
	text      string
	subjects  []string
	estimates map[string]int64
}

type retry struct {
	call, reply string
	until       int64
}

func TestPlansAgreeWithAPlainModel(t *testing.T) {
	counts := make(map[string]int)
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := planTrial{Rand: rand.New(rand.NewPCG(seed, 15)), PolicyNode: commandtest.NewPolicyNode(t, 1+int(seed%3)), subjects: map[string]*plainSubject{}, counts: counts}
			for _, name := range modelSubjects {
				p.subjects[name] = &plainSubject{limiters: map[string]*plainLimiter{}, holds: map[int64]plainHold{}}
			}
			if seed%4 == 0 {
				p.penalty = []int64{20, 300}
			}
			p.Shards.Lone().Serve(&p.log)
			p.edit()
			for step := range 1200 {
				did := p.step()
				p.compare(fmt.Sprintf("step %d: %s", step, did))
			}
		})
	}
	for _, outcome := range []string{"allowed", "denied", "settled", "not settled", "paid with credits"} {
		require.Greater(t, counts[outcome], 100, outcome)
	}
}

func (p *planTrial) step() string {
	name := modelSubjects[p.IntN(len(modelSubjects))]
	switch choice := p.IntN(100); {
	case choice < 30:
		return p.reserve()
	case choice < 58:
		return p.settle()
	case choice < 66:
		return p.check(name)
	case choice < 86:
		p.Now += []int64{1, 30, 200, 2000}[p.IntN(4)] * p.Int64N(4) / 3
	case choice < 90:
		return p.repeat()
	case choice < 93:
		return p.grant(name)
	case choice < 96:
		return p.assign(name)
	case choice < 97:
		length := 1 + p.Int64N(300)
		p.subjects[name].blockedUntil = max(p.subjects[name].blockedUntil, p.Now+length)
		p.Do("RL.POLICY BLOCK %s p %d", name, length)
	case choice < 99:
		p.edit()
	default:
		p.restart()
	}
	return "a pause, a block, an edit or a restart"
}

func (k limitKind) text(amount int64, period string) string {
	if amount < 0 {
		return "unlimited"
	}
	return strings.Replace(fmt.Sprintf(k.format, amount), "PERIOD", period, 1)
}

// edit reorders the limits, changes their amounts and the budget's period, and may drop a plan.
func (p *planTrial) edit() {
	p.kinds, p.period = slices.Clone(limitKinds), []string{"month", "year"}[p.IntN(2)]
	p.Shuffle(len(p.kinds), func(i, j int) { p.kinds[i], p.kinds[j] = p.kinds[j], p.kinds[i] })
	p.plans = map[string]map[string]int64{"default": {}, "staff": {}}
	if p.IntN(4) > 0 {
		p.plans["pro"] = map[string]int64{}
	}
	var limits, replaced []string
	for _, k := range p.kinds {
		amount := k.usual/2 + p.Int64N(k.usual)
		p.plans["default"][k.name], p.plans["staff"][k.name] = amount, -1
		switch text := k.text(amount, p.period); {
		case k.name == "streams":
			limits = append(limits, fmt.Sprintf("streams: {concurrent: %s}", text))
		case k.unit == "":
			limits = append(limits, k.name+": "+text)
		default:
			limits = append(limits, fmt.Sprintf("%s: {rule: %s, unit: %s}", k.name, text, k.unit))
		}
		if pro := p.plans["pro"]; pro != nil {
			pro[k.name] = []int64{-1, amount, 2 * amount, 3 * amount}[p.IntN(4)]
			replaced = append(replaced, k.name+": "+k.text(pro[k.name], p.period))
		}
	}
	var more string
	if replaced != nil {
		more = fmt.Sprintf(", pro: {%s}", strings.Join(replaced, ", "))
	}
	if more += "}"; p.penalty != nil {
		more += fmt.Sprintf(", penalty: [%dms, %dms]", p.penalty[0], p.penalty[1])
	}
	p.Load(fmt.Sprintf("{p: {limits: {%s}, plans: {staff: unlimited%s}}", strings.Join(limits, ", "), more))
}

func (p *planTrial) limitsOf(s *plainSubject) (limits []plainLimit) {
	amounts := maps.Clone(p.plans["default"])
	if s.assignedUntil > p.Now {
		maps.Copy(amounts, p.plans[s.plan])
		maps.Copy(amounts, s.own)
	}
	for _, k := range p.kinds {
		limit := plainLimit{name: k.name, unit: k.unit, concurrent: k.name == "streams"}
		if limit.Capacity = amounts[k.name]; limit.Capacity < 0 {
			continue
		}
		if !limit.concurrent {
			limit.Rule, _ = rule.Parse(k.text(limit.Capacity, "month")) // which outlasts the trial, as a year does
		}
		limits = append(limits, limit)
	}
	return limits
}

func (p *planTrial) compare(place string) {
	for name, s := range p.subjects {
		want, got := make(map[string][3]int64), make(map[string][3]int64)
		for _, limit := range p.limitsOf(s) {
			credits := s.credits(limit.name, p.Now)
			want[limit.name] = [3]int64{s.used(limit, p.Now), s.quota(limit, p.Now) + credits, credits}
		}
		usage := commandtest.Document[subject.Usage](p.PolicyNode, "RL.POLICY USAGE %s p", name)
		for _, limit := range usage.Limits {
			got[limit.Name] = [3]int64{limit.Used, limit.Remaining, limit.Credits}
		}
		if !maps.Equal(want, got) || usage.Blocked != max(0, s.blockedUntil-p.Now) {
			require.Equal(p.T, want, got, "%s, after %s", name, place)
			require.Equal(p.T, max(0, s.blockedUntil-p.Now), usage.Blocked, "%s, after %s", name, place)
		}
	}
}

// costs returns some units' costs, and their options.
func (p *planTrial) costs() (costs map[string]int64, options string) {
	costs = make(map[string]int64)
	for _, unit := range []string{"tokens", "cents"} {
		if p.IntN(6) > 0 {
			costs[unit] = p.Int64N([]int64{3, 150, 900}[p.IntN(3)])
			options += fmt.Sprintf(" UNIT %s %d", unit, costs[unit])
		}
	}
	return costs, options
}

// denies asks the model, and applies the penalty.
func (p *planTrial) denies(s *plainSubject, costs map[string]int64) bool {
	denied := s.blockedUntil > p.Now || s.deniers(p.limitsOf(s), costs, p.Now) != nil
	if denied {
		s.penalize(p.penalty, p.Now)
	}
	return denied
}

func (p *planTrial) noteOutcome(call, reply string, denied bool) {
	require.Equal(p.T, denied, strings.HasPrefix(reply, "[0 "), "%s: %s", call, reply)
	if denied {
		p.counts["denied"]++
		return
	}
	if p.counts["allowed"]++; strings.Contains(call, " ID ") {
		p.retries = append(p.retries, retry{call, reply, p.Now + rule.Minute})
	}
}

func (p *planTrial) someID() string {
	if p.IntN(2) == 0 {
		return ""
	}
	return fmt.Sprint(" ID ", p.Uint64())
}

func (p *planTrial) check(name string) string {
	s := p.subjects[name]
	costs, options := p.costs()
	costs[""] = 1 + p.Int64N(3)
	// A check that charges nothing leaves no receipt, so only one with a limit on calls gets an ID.
	if slices.ContainsFunc(p.limitsOf(s), func(l plainLimit) bool { return l.unit == "" && !l.concurrent }) {
		options += p.someID()
	}
	call, denied := fmt.Sprintf("RL.CHECK %s p COST %d%s", name, costs[""], options), p.denies(s, costs)
	if p.noteOutcome(call, p.Do("%s", call), denied); !denied {
		s.charge(p.limitsOf(s), costs, p.Now, 0)
	}
	return call
}

func (p *planTrial) reserve() string {
	var names []string
	for _, i := range p.Perm(len(modelSubjects))[:1+p.IntN(len(modelSubjects))] {
		names = append(names, modelSubjects[i])
	}
	costs, options := p.costs()
	ttl := []int64{50, 3000, 200_000}[p.IntN(3)]
	call := fmt.Sprintf("RL.RESERVE %d %s p TTL %d%s%s", len(names), strings.Join(names, " p "), ttl, options, p.someID())
	denied := false
	costs[""] = 1
	for _, name := range names {
		denied = p.denies(p.subjects[name], costs) || denied
	}
	reply := p.Do("%s", call)
	if p.noteOutcome(call, reply, denied); denied {
		return call
	}
	p.tickets = append(p.tickets, modelTicket{commandtest.TicketInReply.FindStringSubmatch(reply)[1], names, costs})
	for _, name := range names {
		s, number := p.subjects[name], int64(len(p.tickets))
		s.holds[number] = plainHold{p.Now + ttl, s.charge(p.limitsOf(s), costs, p.Now, number)}
		p.counts["paid with credits"] += min(1, len(s.holds[number].drawn))
	}
	return call
}

func (p *planTrial) settle() string {
	if len(p.tickets) == 0 {
		return "nothing"
	}
	number := len(p.tickets) - p.IntN(min(len(p.tickets), []int{3, 12, 1000}[p.IntN(3)]))
	ticket := p.tickets[number-1]
	differences, options := p.costs()
	if p.IntN(8) == 0 {
		altered := []byte(ticket.text)
		altered[p.IntN(len(altered))] ^= 1 << p.IntN(2)
		require.NotEqual(p.T, "1", p.Call(append([][]byte{[]byte("RL.SETTLE"), altered}, []byte("UNIT"), []byte("cents"), []byte("0"))...))
		return "an altered ticket"
	}
	for unit := range differences {
		differences[unit] -= ticket.estimates[unit]
	}
	want := "0"
	for _, name := range ticket.subjects {
		if s := p.subjects[name]; s.settle(p.limitsOf(s), differences, p.Now, int64(number)) {
			want = "1"
		}
	}
	p.counts[map[string]string{"0": "not settled", "1": "settled"}[want]]++
	require.Equal(p.T, want, p.Do("RL.SETTLE %s%s", ticket.text, options))
	return fmt.Sprintf("settling ticket %d of %v with%s", number, ticket.estimates, options)
}

// repeat sends a call with an ID again, which must be allowed as before and change nothing.
func (p *planTrial) repeat() string {
	if p.retries = slices.DeleteFunc(p.retries, func(r retry) bool { return r.until <= p.Now }); len(p.retries) == 0 {
		return "nothing"
	}
	r := p.retries[p.IntN(len(p.retries))]
	reply := p.Do("%s", r.call)
	require.Equal(p.T, r.reply[:2], reply[:2], r.call)
	require.Equal(p.T, commandtest.TicketInReply.FindString(r.reply), commandtest.TicketInReply.FindString(reply), r.call)
	return "repeating " + r.call
}

func (p *planTrial) grant(name string) string {
	k, s := limitKinds[p.IntN(len(limitKinds)-1)], p.subjects[name]
	g, options := plainGrant{k.name, 1 + p.Int64N(k.usual), math.MaxInt64}, fmt.Sprint(" ID ", p.Uint64())
	if ttl := p.Int64N(3) * 9000; ttl > 0 {
		g.expiresAt, options = p.Now+ttl, fmt.Sprint(options, " TTL ", ttl)
	}
	call := fmt.Sprintf("RL.POLICY GRANT %s p %s %d%s", name, g.name, g.amount, options)
	s.grants, p.retries = append(s.grants, g), append(p.retries, retry{call, p.Do("%s", call), p.Now + rule.Week})
	return call
}

func (p *planTrial) assign(name string) string {
	s, call := p.subjects[name], "RL.POLICY ASSIGN "+name+" p"
	if s.plan, s.own, s.assignedUntil = []string{"", "default", "pro", "pro", "staff"}[p.IntN(5)], nil, 0; p.plans[s.plan] != nil {
		call, s.assignedUntil = call+" PLAN "+s.plan, math.MaxInt64
		if k := limitKinds[p.IntN(len(limitKinds))]; p.IntN(2) == 0 {
			s.own = map[string]int64{k.name: 1 + p.Int64N(2*k.usual)}
			call += " LIMIT " + k.name + " " + k.text(s.own[k.name], "month")
		}
		if p.IntN(2) == 0 {
			call, s.assignedUntil = call+" TTL 4000", p.Now+4000
		}
	}
	commandtest.Document[subject.Usage](p.PolicyNode, "%s", call)
	return call
}

// A keptLog keeps all records.
type keptLog struct{ records []byte }

func (l *keptLog) Append(records []byte, _ int64) { l.records = append(l.records, records...) }

func (*keptLog) Commit(int) *commit.Ticket { return nil }

func (*keptLog) Err() error { return nil }

// dump returns the records of a backup.
func dump(n *commandtest.Node) (records []byte) {
	for call, last := "SLUICE.DUMP", 0; last == 0; call = "SLUICE.DUMP CONTINUE" {
		var at int64
		var part string
		_, err := fmt.Sscanf(n.Do("%s", call), "[%d %d %q]", &last, &at, &part)
		require.NoError(n.T, err)
		records = append(records, part...)
	}
	return records
}

// restart goes on with a new node, which replays this one's log or loads its backup.
func (p *planTrial) restart() {
	next := commandtest.NewPolicyNode(p.T, 1+p.IntN(4))
	next.Now, next.Host.PolicySet = p.Now, p.Host.PolicySet
	if p.IntN(2) == 0 {
		require.NoError(p.T, next.Shards.Lone().Replay(p.log.records, p.Now))
	} else {
		p.log.records = dump(p.Node)
		require.Equal(p.T, "+OK", next.Call([]byte("SLUICE.LOAD"), p.log.records))
	}
	next.Shards.Lone().Serve(&p.log)
	p.PolicyNode = next
}

func TestASubjectMayHaveOnlySoManyTicketsAndGrants(t *testing.T) {
	n := commandtest.NewPolicyNode(t, 1)
	n.Load("{p: {limits: {a: {rule: 1000000/d, unit: x}}}}")
	reserve := func() ratelimit.Reservation {
		return commandtest.Document[ratelimit.Reservation](n, "RL.RESERVE 1 u p UNIT x 2")
	}
	first := reserve()
	for range policy.MaxOpenTickets - 1 {
		require.Equal(t, "[1", n.Do("RL.RESERVE 1 u p UNIT x 2")[:2])
	}
	require.Equal(t, ratelimit.Reservation{Wait: 10 * rule.Minute, DeniedBy: &ratelimit.DeniedBy{Key: "u", Policy: "p", Name: subject.TicketsName}}, reserve())
	require.Equal(t, "1", n.Do("RL.SETTLE %s UNIT x 0", first.Ticket))
	require.True(t, reserve().Allowed)
	require.Equal(t, fmt.Sprint("a=", 2*policy.MaxOpenTickets), n.UsedBy("u p"))

	for i := range subject.MaxGrants {
		n.Do("RL.POLICY GRANT v p a 1 TTL %d", 1+i)
	}
	require.Equal(t, "-ERR a subject may have at most 64 grants with credits left", n.Do("RL.POLICY GRANT v p a 1"))
	require.Equal(t, "a=0+64", n.UsedBy("v p"))
}
