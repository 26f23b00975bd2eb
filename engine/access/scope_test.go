package access

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/policy"
)

func scopeOf(t *testing.T, fields string) *Scope {
	var users Users
	require.NoError(t, users.AddFile([]byte("users:\n  a:\n    role: Decide\n    password: x\n    "+fields), getenv))
	user := logIn(&users, "a", "x")
	assert.Equal(t, Decide, user.Role)
	return user.Scope
}

func TestAScopeIsWhatItsWriterMeantOnEveryNode(t *testing.T) {
	for fields, want := range map[string][4]bool{
		`keys: ["team-a:*"]`:                          {true, false, true, true},
		"keys: team-a:*\n    Policies: LLM":           {true, false, true, false},
		"keys:\n      - team-a:1\n      - '*:1'":      {true, true, true, true},
		"keys: [team-a]\n    policies: ['l*', other]": {false, false, true, true},
		"policies: []":                                {true, true, false, false},
		"keys: []\n    policies: []":                  {false, false, false, false},
	} {
		written := scopeOf(t, fields)
		for _, s := range []*Scope{written, ParseScope(written.String())} {
			assert.Equal(t, want, [4]bool{s.HasKey([]byte("team-a:1")), s.HasKey([]byte("team-b:1")), s.HasPolicy([]byte("Llm")), s.HasPolicy([]byte("other"))}, fields)
		}
	}
}

func TestAUserWithEverythingHasNoScope(t *testing.T) {
	assert.Nil(t, scopeOf(t, ""))
	assert.Nil(t, scopeOf(t, `keys: ["a", "*"]`))
	assert.Nil(t, ParseScope((*Scope)(nil).String()))
}

func TestAScopeSeesNoOverrideThatNamesOtherSubjects(t *testing.T) {
	var p policy.Policy
	for _, subject := range []string{"team-a:1", "team-a:vip*", "team-*", "*", "team-b:1", "team-b:*", "*@b.example", "team-*-b", "solo*x", "so*"} {
		p.Overrides = append(p.Overrides, policy.Override{Subject: subject})
	}
	var seen []string
	for _, override := range scopeOf(t, `keys: ["team-a:*", solo]`).Overrides(&p) {
		seen = append(seen, override.Subject)
	}
	assert.Equal(t, []string{"team-a:1", "team-a:vip*", "team-*", "*", "so*"}, seen)
}
