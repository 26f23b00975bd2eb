// Package library holds the Lua libraries that Redis gives to scripts, except for the one named
// redis, which is in package script. They behave as the C libraries do, and charge their work to
// the run's budget.
package library

import (
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/script/lua"
)

type call = lua.Call

// Settings are what a run can change in the libraries.
type Settings struct {
	json jsonSettings
	// seeded replaces the process's generator after math.randomseed.
	seeded *rand.Rand
}

// Reset must be called between runs.
func (s *Settings) Reset() { *s = Settings{json: defaultJSONSettings} }

// Open adds the libraries to a machine.
func Open(m *lua.Machine) *Settings {
	settings := new(Settings)
	settings.Reset()
	openBase(m)
	openCoroutine(m)
	openString(m)
	openTable(m)
	openMath(m, settings)
	openBit(m)
	openStruct(m)
	openMessagePack(m)
	openJSON(m, &settings.json)
	return settings
}

// checkResults pays for count results, and reports whether a call may have so many.
func checkResults(c call, count int) bool {
	if count+c.Count() > lua.MaxValues {
		return false
	}
	c.PassValues(count)
	return true
}

func byteAt(text string, index int) byte {
	if index < len(text) {
		return text[index]
	}
	return 0
}

func isDigit(char byte) bool { return char-'0' <= 9 }
