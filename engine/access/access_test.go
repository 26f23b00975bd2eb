package access

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func getenv(name string) string {
	return map[string]string{"WEB_PASSWORD": "plum-tree-41", "ODD": "${ODD}", "PIPED": "fig\n"}[name]
}

func logIn(users *Users, name, password string) *User {
	return users.Authenticate([]byte(name), []byte(password))
}

func TestWithNoAccountsAnyoneIsTheDefaultAdmin(t *testing.T) {
	var users Users
	assert.Equal(t, &User{Name: DefaultUser, Role: Admin}, users.Guest())
	assert.Equal(t, users.Guest(), logIn(&users, DefaultUser, "anything"))
	assert.Nil(t, logIn(&users, "other", ""))
}

func TestAPasswordOpensOnlyItsOwnAccount(t *testing.T) {
	var users Users
	require.NoError(t, users.AddFile([]byte("users:\n  ops: {role: admin, password: one}\n  web: {role: app, password: two}"), getenv))
	assert.Nil(t, users.Guest())
	assert.EqualExportedValues(t, &User{Name: "ops", Role: Admin}, logIn(&users, "ops", "one"))
	assert.EqualExportedValues(t, &User{Name: "web", Role: App}, logIn(&users, "web", "two"))
	for _, wrong := range [][2]string{{"ops", "two"}, {"ops", ""}, {"ops", "on"}, {"OPS", "one"}, {DefaultUser, "one"}, {DefaultUser, ""}} {
		assert.Nil(t, logIn(&users, wrong[0], wrong[1]), wrong)
	}
}

func TestEitherOfTwoPasswordsOpensAnAccount(t *testing.T) {
	var users Users
	require.NoError(t, users.AddFile([]byte("users:\n  web:\n    role: app\n    passwords:\n      - 007\n      - ${WEB_PASSWORD}"), getenv))
	for _, password := range []string{"007", "plum-tree-41"} {
		assert.EqualExportedValues(t, &User{Name: "web", Role: App}, logIn(&users, "web", password))
	}
	assert.Nil(t, logIn(&users, "web", ""))
}

func TestALoginLastsAsLongAsItsPassword(t *testing.T) {
	var before, after Users
	before.Add(User{Name: "web", Role: App}, "kept", "removed")
	before.Add(User{Name: "ops", Role: Admin}, "kept")
	after.Add(User{Name: "web", Role: Decide}, "new", "kept")
	after.Add(User{Name: DefaultUser, Role: Admin}, "removed")
	assert.EqualExportedValues(t, &User{Name: "web", Role: Decide}, after.Renew(logIn(&before, "web", "kept")))
	assert.Nil(t, after.Renew(logIn(&before, "web", "removed")))
	assert.Nil(t, after.Renew(logIn(&before, "ops", "kept")))
	assert.Nil(t, after.Renew(new(Users).Guest()))
}

func TestAPasswordStaysText(t *testing.T) {
	for written, meant := range map[string]string{"007": "007", "1e3": "1e3", "no": "no", `"null"`: "null", `" a #b "`: " a #b ", "pässwörd": "pässwörd"} {
		var users Users
		require.NoError(t, users.AddFile([]byte("\ufeff---\r\nusers:\r\n  a:\r\n    Role: App\r\n    password: "+written+"\r\n"), getenv))
		assert.NotNil(t, logIn(&users, "a", meant), written)
	}
}

func TestAPasswordIsWhatItsWriterMeant(t *testing.T) {
	for written, meant := range map[string]string{
		"${WEB_PASSWORD}":             "plum-tree-41",
		`"${WEB_PASSWORD}"`:           "plum-tree-41",
		"$WEB_PASSWORD":               "plum-tree-41",
		"${PIPED}-${ODD}":             "fig-${ODD}",
		"|\n      plum-tree-41":       "plum-tree-41",
		">+\n      plum-tree-41 \n\n": "plum-tree-41",
		"pa$$word":                    "pa$$word",
		"$3CR3T":                      "$3CR3T",
		`"“plum”"`:                    "“plum”",
	} {
		var users Users
		require.NoError(t, users.AddFile([]byte("users:\n  web:\n    role: app\n    password: "+written+"\n"), getenv), written)
		assert.NotNil(t, logIn(&users, "web", meant), written)
	}
}

func TestAUserMayTakeFieldsFromAnother(t *testing.T) {
	var users Users
	require.NoError(t, users.AddFile([]byte("users:\n  a: &a {role: app, password: one}\n  b: {<<: *a, password: two}\n---\n"), getenv))
	assert.EqualExportedValues(t, &User{Name: "b", Role: App}, logIn(&users, "b", "two"))
	assert.Nil(t, logIn(&users, "b", "one"))
}

func TestAFaultyFileGetsACauseAndIsNotQuoted(t *testing.T) {
	const entry = "users:\n  a:\n    role: app\n    password: "
	crowd := "users:\n" + strings.Repeat("  a: SECRET\n", maxUsers+1)
	for content, cause := range map[string]string{
		"":                    "there are no users",
		"# SECRET":            "there are no users",
		"SECRET":              "line 1: expected users",
		"users: [SECRET]":     "line 1: expected a name",
		"users:\n  a: SECRET": "line 2: expected role, password",
		"users:\n  a: {role: SECRET, password: x}":                           "line 2: the role must be",
		"users:\n  a: {password: SECRET}":                                    "role is missing",
		"users:\n  a: {role: app, SECRET}":                                   "unknown or repeated field",
		"users:\n  SECRET!: {role: app, password: x}":                        "a user's name",
		"users:\n  a: {role: app}":                                           "password is missing",
		"users:\n  a: {role: app, passwords: []}":                            "a list of one or two",
		"users:\n  a: {role: app, passwords: [a, b, SECRET]}":                "a list of one or two",
		"users:\n  a:\n    role: app\n    passwords: SECRET, SECRET":         "line 4: passwords is a list",
		"users:\n  a: {role: app, passwords: [SECRET, '']}":                  "a password has 1 to",
		entry + "x\n    passwords: [SECRET]":                                 "not both",
		entry + "x\n    keys:":                                               "line 5: keys is a list",
		entry + "x\n    keys:\n      - SECRET:":                              "line 6: keys is a list",
		entry + "x\n    keys: [\"\"]":                                        "keys is a list",
		entry + "x\n    keys: SECRET:*, b:*":                                 "as a list",
		entry + "x\n    keys: [~SECRET:*]":                                   "without the ~",
		entry + "x\n    keys: [\"^SECRET:.*\"]":                              "no regular expression",
		entry + "x\n    keys: [\"${SECRET}:*\"]":                             "placeholder",
		entry + "x\n    keys: [\"SECRET:* \"]":                               "no spaces around it",
		entry + "x\n    keys: [\"SECRET\u200b:*\"]":                          "no invisible characters",
		entry + "x\n    keys: [" + strings.Repeat("a,", maxPatterns+1) + "]": "at most 256 patterns",
		entry + "x\n    policies: SECRET,b":                                  "one policy's name",
		entry + "x\n    key: SECRET":                                         "line 5: unknown or repeated field",
		entry:                                                                "line 4: a password has 1 to",
		entry + "null":                                                       "line 4: a password has 1 to",
		entry + "#SECRET":                                                    "line 4: a password has 1 to",
		entry + strings.Repeat("SECRET", 200):                                "line 4: a password has 1 to",
		entry + "${UNSET}":                                                   "line 4: the password's environment variable UNSET is not set",
		entry + "x${SECRET}":                                                 "variable that is not set",
		entry + "$SECRET":                                                    "variable that is not set",
		entry + "${UNSET:-SECRET}":                                           "placeholder",
		entry + "$(SECRET)":                                                  "placeholder",
		entry + `"{{ .SECRET }}"`:                                            "placeholder",
		entry + "<your SECRET>":                                              "placeholder",
		entry + "“SECRET”":                                                   "line 4: curly quotes",
		entry + "|\n      SECRET\n      SECRET":                              "one line",
		entry + "x\n   SECRET: x":                                            "line 5: not valid YAML",
		entry + "*SECRET":                                                    "not valid YAML",
		entry + "@SECRET":                                                    "not valid YAML",
		entry + "&SECRET x":                                                  "in quotes",
		entry + "!SECRET x":                                                  "in quotes",
		entry + "[SECRET]":                                                   "in quotes",
		entry + "x\n    password: SECRET":                                    "line 5: unknown or repeated field",
		entry + "x\n  a: {role: app, password: y}":                           "line 5: this user is defined twice",
		entry + "x\n---\n" + entry + "SECRET":                                "second YAML document",
		crowd:                                                                "at most 1000 users",
	} {
		err := new(Users).AddFile([]byte(content), getenv)
		require.ErrorContains(t, err, cause, "%.80q", content)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}
