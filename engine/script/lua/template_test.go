package lua

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var address = regexp.MustCompile(`0x[0-9a-f]+`)

// outcome describes a program's result with its items, or its error.
func outcome(m *Machine, program *Program, err error) (text string) {
	if err != nil {
		return err.Error()
	}
	fault := m.Run(program, func(result Value) {
		text = fmt.Sprint(result.Kind(), " ", result)
		if table := result.AsTable(); table != nil {
			for key, value := range m.Entries(table) {
				text += fmt.Sprint(", ", key, "=", value)
			}
		}
	})
	if fault != nil {
		text = fault.Message
	}
	return address.ReplaceAllString(text, "")
}

func TestSourcesThatDifferInLiteralsShareCode(t *testing.T) {
	m := New()
	templates := m.NewTemplates("test")
	var programs []*Program
	for n := range 4 {
		program, err := templates.Compile(fmt.Sprintf("-- call %d\nreturn 'user:%[1]d/' .. %[1]d.5 * 2", n))
		require.NoError(t, err)
		programs = append(programs, program)
	}
	assert.Same(t, programs[1].main, programs[3].main)
	for n, program := range programs {
		assert.Equal(t, fmt.Sprintf("string user:%d/%d", n, 2*n+1), outcome(m, program, nil))
	}
}

func FuzzTemplatesChangeNothing(f *testing.F) {
	for _, source := range []string{
		`local x1 = 2 return {x1, 007, 5., .5, 1e3, 1E-2, 0xe-1, 0x10, -0, 1 ..2, "a".. 3, ...}`,
		`return {0e1, 10e0, 7}`,
		`return.5`,
		`return 1..2`,
		`return {1or 2, 3}`,
		`return {"a'b", 'a"b', "--", [[ "1" ]], [=[]]2]=], ""} -- "`,
		`return {"\0000", "a\"", 1}`,
		"--[[ 1\n' ]] local t = {} --[==[\n]]]==] -- 2\r\n--\n-- 3\rreturn t[ ('name')].x",
		"--[ 1\nreturn 2",
		"local t = {}\n--\r\nreturn t[1].x",
		`local function f(s) return s end return {f"a", f'b' .. 1, ["k"] = 2, [3] = 4}`,
		`return "a" + 1`,
		`return 1 "two"`,
		`return "unfinished`,
	} {
		f.Add(source)
	}
	m := New()
	f.Fuzz(func(t *testing.T, source string) {
		program, err := m.Compile(source, "test")
		want, templates := outcome(m, program, err), m.NewTemplates("test")
		for range 3 {
			program, err = templates.Compile(source)
			require.Equal(t, want, outcome(m, program, err))
		}
	})
}
