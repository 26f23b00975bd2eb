package policy_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/protocol"
)

const sample = `policies:
  free:
    limits:
      - 10/s,burst=20
      - fixed:1000/day
    on_failure: closed
    overrides:
      "internal:*": unlimited
`

func digestOf(t *testing.T, content string) string {
	t.Helper()
	set, err := policy.Parse([]byte(content))
	require.NoError(t, err, content)
	return set.Digest
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	for _, content := range []string{
		"\ufeff" + strings.ReplaceAll(sample, "\n", " \r\n"),
		"---\n# tiers\n" + sample + "---\n",
		`Policies: {FREE: {Limits: [10 per second, burst=20, fixed: 1000/Day], On-Failure: Closed, shadow: no, overrides: {"internal:*": [Unlimited]}}}`,
	} {
		assert.Equal(t, digestOf(t, sample), digestOf(t, content), content)
	}
}

func TestShorthandMeansTheSameAsWritingItOut(t *testing.T) {
	for short, long := range map[string]string{
		"a: &a {limits: [1/s]}, b: {<<: *a, shadow: true}":                                                                          "a: {limits: [1/s]}, b: {limits: [1/s], shadow: true}",
		"a: &a {limits: [1/s]}, b: {Limits: [2/s], <<: *a}":                                                                         "a: {limits: [1/s]}, b: {limits: [2/s]}",
		"a: &a {limits: [1/s]}, b: &b {<<: *a}, c: &c {limits: [3/s], shadow: true}, d: {<<: [*b, *c]}":                             "a: {limits: [1/s]}, b: {limits: [1/s]}, c: {limits: [3/s], shadow: true}, d: {limits: [1/s], shadow: true}",
		"a: {limits: [1/s], overrides: &o {x: 2/s, y: 3/s}}, b: {limits: [1/s], overrides: {<<: *o, x: 4/s}}":                       "a: {limits: [1/s], overrides: {x: 2/s, y: 3/s}}, b: {limits: [1/s], overrides: {x: 4/s, y: 3/s}}",
		"a: &a {limits: [9/s]}, b: {limits: [1/s], overrides: {w: *a, x: {limits: [50/s]}, y: {Limits: unlimited}, z: {log: 5/m}}}": "a: {limits: [9/s]}, b: {limits: [1/s], overrides: {w: 9/s, x: [50/s], y: unlimited, z: [log:5/m]}}",
		"a: {limits: [1,000/m, 5/s, fixed: 2,000,000/d, log:1,500/h]}":                                                              "a: {limits: [1000/m, 5/s, fixed:2000000/d, log:1500/h]}",
		"a: {limits: [10/s,100/m,burst=1,000, 1/s,burst=20,100/h]}":                                                                 "a: {limits: [10/s, '100/m,burst=1000', '1/s,burst=20', 100/h]}",
		"a: {limits: [1/s,burst=5,100,000/h,burst=2,000]}":                                                                          "a: {limits: ['1/s,burst=5', '100000/h,burst=2000']}",
	} {
		assert.Equal(t, digestOf(t, "policies: {"+long+"}"), digestOf(t, "policies: {"+short+"}"), short)
	}
}

func TestAnAddressGetsTheOverrideOfItsNarrowestRange(t *testing.T) {
	set, err := policy.Parse([]byte(`policies: {p: {limits: [1/s], overrides: {
		"ip:10.0.0.0/8": 2/s, "ip:10.1.2.3/16": 3/s, "ip:10.1.2.4": 4/s, "ip:*": 5/s, "192.168.0.0/16": 6/s,
		"ip:2001:db8::/32": 7/s, "IP:2001:DB8:5:0::7": 8/s, "ip:::ffff:172.16.0.0/108": 9/s}}}`))
	require.NoError(t, err)
	for subject, limit := range map[string]int64{
		"ip:10.9.9.9": 2, "ip:10.1.2.3": 3, "ip:10.1.2.4": 4, "ip:11.0.0.1": 5, "ip:unknown": 5, "ip:10.0.0.0/7": 5,
		"ip:192.168.1.1": 6, "ip:2001:db8:6::/64": 7, "ip:2001:db8:5::8": 7, "ip:2001:db8:5::/64": 8, "ip:2001:db8:5::7": 8,
		"ip:172.31.0.1": 9, "ip:::ffff:10.1.2.4": 4, "10.1.2.3": 1, "192.168.1.1": 1,
	} {
		assert.Equal(t, limit, set.Find([]byte("p")).LimitsFor([]byte(subject))[0].Limit, subject)
	}
}

func TestTheDigestFollowsTheMeaning(t *testing.T) {
	for from, to := range map[string]string{"20": "21", "day": "day,tz=Asia/Tokyo", "closed": "open", "internal": "other", "unlimited": "1/s", "free": "paid"} {
		assert.NotEqual(t, digestOf(t, sample), digestOf(t, strings.Replace(sample, from, to, 1)), to)
	}
}

func TestABadFileIsRefusedWithItsLineAndCause(t *testing.T) {
	const head = "policies:\n  p:\n    limits: [1/s]\n"
	for content, cause := range map[string]string{
		"":                                    "the file is empty",
		"# nothing\n":                         "the file is empty",
		"---\n":                               "line 2: expected fields",
		"policy: {}":                          `line 1: unknown field "policy"`,
		head + "---\n" + head:                 "second YAML document",
		head + "\tshadow: true":               "not tabs",
		head + "    overrides: {*: 1/s}":      "put a subject in quotes",
		head + "    shadwo: true":             `line 4: unknown field "shadwo"`,
		head + "    shadow: maybe":            `line 4: shadow must be false or true, not "maybe"`,
		head + "    limits: [2/s]":            `line 4: "limits" is given twice`,
		head + "    on_partition: share":      "line 4: on_partition is for a policy with scope: global",
		head + "  P: {limits: [1/s]}":         `line 4: "P" is given twice`,
		head + "  q: {shadow: true}":          `line 4: the policy "q" has no limits`,
		head + "  q: {limits: []}":            "line 4: give 1 to 16 rules",
		head + "  q: {limits: [1/fortnight]}": "line 4: ",
		head + "  q: {limits: [100, 200/m]}":  `line 4: invalid rule "100"`,
		head + "  q:\n    limits: [5/s]\n   shadow: true\n  r: {limits: [1/s]}": "line 6: did not find expected key",
		head + "  q:\n    limits:\n      - 1/s\n     - 2/s\n\n# end\n":          "line 7: ",
		head + "  q:\n    limits: [1/s\n  r:\n    limits: [1/s]\n":              "line 5: ",
		head + "    overrides:\n      “staff:*”: unlimited":                     "line 5: curly quotes",
		head + "    overrides:\n      ‘staff’: unlimited":                       "line 5: curly quotes",
		head + "    overrides: {a: {limits: [1/s], shadow: true}}":              `line 4: unknown field "shadow"; an override`,
		head + "    overrides: {a: {}}":                                         "line 4: ",
		head + "    overrides: {'${STAFF_KEY}': unlimited}":                     "placeholder",
		head + "    overrides: {'ip:10.0.0.0/33': unlimited}":                   "not an address",
		head + "    overrides: {'ip:10.0.0.1-10.0.0.9': unlimited}":             "not an address",
		head + "    overrides: {'ip:10.0.0.256': unlimited}":                    "not an address",
		head + "  q: &q {<<: *q}":                                               "line 4: << takes",
		head + "  q: {<<: text}":                                                "line 4: << takes",
		head + "  a/b: {limits: [1/s]}":                                         `line 4: the name "a/b"`,

		head + "    overrides: {a: [1/s], a: [2/s]}":                      `line 4: the subject "a" is given twice`,
		head + "    scope: global\n    overrides: {a: [log:1/s]}":         "line 5: a global policy takes bucket, sliding and fixed, but not log",
		head + "  q: {scope: global, limits: [leaky:1/s]}":                "line 4: a global policy takes bucket, sliding and fixed, but not leaky",
		head + "  q: {limits: [" + strings.Repeat("1/s, ", 16) + "1/s ]}": "line 4: give 1 to 16 rules",
	} {
		_, err := policy.Parse([]byte(content))
		assert.ErrorContains(t, err, cause, content)
	}
}

func TestAKeyLiesInItsSubjectsSlotAndNamesIt(t *testing.T) {
	const alphabet = "{}{}:=~a\x00\xff"
	p, random := policy.Policy{Name: "free"}, rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		subject := make([]byte, random.IntN(7))
		for i := range subject {
			subject[i] = alphabet[random.IntN(len(alphabet))]
		}
		for want, key := range map[string][]byte{"": policy.AppendKey(nil, p.Name, subject), "1m.2": policy.AppendPartKey(nil, p.Name, "1m.2", subject)} {
			require.Equal(t, protocol.Slot(subject), protocol.Slot(key), "%q", key)
			name, part, parsed, ok := policy.ParseKey(key)
			require.True(t, ok, "%q", key)
			require.Equal(t, []string{"free", want, string(subject)}, []string{string(name), string(part), string(parsed)})
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "internal:a")
	f.Add("policies: {a: &a {scope: global, on_partition: share, limits: [fixed: 1/d, 0/s, burst=2], overrides: {'*x*': 1/s}}, b: *a}", "x")
	f.Fuzz(func(t *testing.T, content, subject string) {
		set, err := policy.Parse([]byte(content))
		if err != nil {
			return
		}
		for _, p := range set.All() {
			require.Same(t, p, set.Find([]byte(p.Name)))
			for _, limit := range p.LimitsFor([]byte(subject)) {
				replaced, err := p.Replace([]policy.Limit{limit}, limit.Name, string(limit.Text))
				require.NoError(t, err)
				require.Equal(t, limit.String(), replaced[0].String())
			}
		}
	})
}
