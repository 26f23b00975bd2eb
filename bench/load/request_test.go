package load

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func keyArgument(digits string) string {
	return "$36\r\n" + strings.TrimRight(Key, "#") + digits + "\r\n"
}

func TestTemplateIsReusedUntilTheKeysRunOut(t *testing.T) {
	get := func(digits string) string { return "*2\r\n$3\r\nGET\r\n" + keyArgument(digits) }
	template, keys := NewTemplate([]string{"GET " + Key}, 2), EachKey(3)

	for _, want := range []string{get("00000000") + get("00000001"), get("00000002"), ""} {
		pipeline, requests := template.Fill(keys)
		assert.Equal(t, want, string(pipeline))
		assert.Equal(t, strings.Count(want, "GET"), requests)
	}
}

func TestCommandsOfOneCallShareTheirKey(t *testing.T) {
	template := NewTemplate([]string{"INCR " + Key, "EXPIRE " + Key + " 9"}, 1)
	pipeline, requests := template.Fill(func() (uint32, bool) { return 98_760_432, true })

	key := keyArgument("98760432")
	assert.Equal(t, "*2\r\n$4\r\nINCR\r\n"+key+"*3\r\n$6\r\nEXPIRE\r\n"+key+"$1\r\n9\r\n", string(pipeline))
	assert.Equal(t, 1, requests)
}

func TestANumberMayStandInsideAnyArgument(t *testing.T) {
	pipeline, _ := NewTemplate([]string{"RL.TAKE " + Number + " 1/" + Number + "ms"}, 1).Fill(func() (uint32, bool) { return 42, true })
	assert.Equal(t, "*3\r\n$7\r\nRL.TAKE\r\n$8\r\n00000042\r\n$12\r\n1/00000042ms\r\n", string(pipeline))
}

func TestRandomKeysCoverExactlyTheirRange(t *testing.T) {
	keys, seen := RandomKeys(3), map[uint32]bool{}
	for range 1000 {
		key, ok := keys()
		seen[key] = ok
	}
	assert.Equal(t, map[uint32]bool{0: true, 1: true, 2: true}, seen)
}

func TestFillAllocatesNothing(t *testing.T) {
	template, keys := NewTemplate([]string{"GET " + Key}, 64), RandomKeys(MaxKeys)
	assert.Zero(t, testing.AllocsPerRun(10, func() { template.Fill(keys) }))
}
