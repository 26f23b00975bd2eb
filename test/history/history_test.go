package history

import (
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
)

func TestTheModel(t *testing.T) {
	type event struct {
		command string
		number  int64
		seen    Outcome
	}
	unknown := Outcome{Unknown: true}
	var exhaust []event
	for used := range int64(capacity) {
		exhaust = append(exhaust, event{"RL.TAKE", 0, Outcome{value: used + 1}})
	}
	for name, test := range map[string]struct {
		legal  bool
		events []event
	}{
		"a stale read":             {false, []event{{"SET", 1, Outcome{}}, {"SET", 2, Outcome{}}, {"GET", 0, Outcome{value: 1}}}},
		"a late unknown write":     {true, []event{{"SET", 1, unknown}, {"GET", 0, Outcome{}}, {"GET", 0, Outcome{value: 1}}}},
		"an unknown write, undone": {false, []event{{"SET", 1, unknown}, {"GET", 0, Outcome{value: 1}}, {"GET", 0, Outcome{}}}},
		"an increment made twice":  {false, []event{{"INCR", 0, unknown}, {"GET", 0, Outcome{value: 2}}}},
		"a forgotten charge":       {false, []event{{"RL.TAKE", 0, Outcome{value: 1}}, {"RL.PEEK", 0, Outcome{}}}},
		"an ID charged once":       {true, []event{{"RL.TAKE", 7, unknown}, {"RL.TAKE", 7, Outcome{value: 1}}, {"RL.PEEK", 0, Outcome{value: 1}}}},
		"an ID charged twice":      {false, []event{{"RL.TAKE", 7, unknown}, {"RL.TAKE", 7, Outcome{value: 2}}, {"RL.PEEK", 0, Outcome{value: 2}}}},
		"a denial for no reason":   {false, []event{{"RL.TAKE", 0, Outcome{denied: true}}}},
		"a denial at the limit":    {true, append(exhaust[:capacity:capacity], event{"RL.TAKE", 0, Outcome{denied: true}})},
		"a grant past the limit":   {false, append(exhaust[:capacity:capacity], event{"RL.TAKE", 0, Outcome{value: capacity}})},
	} {
		var history []porcupine.Operation
		for i, e := range test.events {
			history = append(history, Operation(Call{e.command, "key", e.number}, e.seen, int64(2*i), int64(2*i+1)))
		}
		assert.Equal(t, test.legal, Check(history) == "", name)
	}
}
