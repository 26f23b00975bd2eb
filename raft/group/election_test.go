package group

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChooseCandidate(t *testing.T) {
	lost := func(id string, index uint64) status {
		return status{ID: id, LostLeader: true, CanStand: true, Last: entry(1, index)}
	}
	busy := lost("b", 9)
	busy.CanStand = false
	warm := lost("b", 5)
	warm.Applied = 5
	for name, test := range map[string]struct {
		voters   int
		statuses []status
		want     string
	}{
		"the longer log":                   {3, []status{lost("a", 5), lost("b", 6)}, "b"},
		"the one that has applied more":    {3, []status{lost("a", 5), warm}, "b"},
		"a lone voter":                     {1, []status{lost("a", 5)}, "a"},
		"no majority":                      {5, []status{lost("a", 5), lost("b", 5)}, ""},
		"the other still has a leader":     {3, []status{lost("a", 5), {ID: "b", CanStand: true}}, ""},
		"the leader answers":               {3, []status{lost("a", 5), lost("b", 5), {ID: "c", Leads: true}}, ""},
		"only a busy voter could win":      {3, []status{lost("a", 5), busy}, ""},
		"another can win without that one": {3, []status{lost("a", 5), busy, lost("c", 4)}, "a"},
	} {
		assert.Equal(t, test.want, chooseCandidate(test.statuses, test.voters, 0), name)
	}
}
