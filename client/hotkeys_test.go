package client

import (
	"fmt"
	"hash/maphash"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTwoKeysThatShareACounterStillBecomeHot(t *testing.T) {
	byCounter := make(map[uint64]string)
	var first, second string
	for i := 0; first == ""; i++ {
		second = fmt.Sprint("key", i)
		counter := maphash.String(digestSeed, second) % counterCount
		first, byCounter[counter] = byCounter[counter], second
	}
	keys, becameHot := new(hotKeys), make(map[string]bool)
	for now := clockTime(0); now < 3*hotTick; now += hotTick / (2 * hotCalls) {
		for _, key := range []string{first, second} {
			becameHot[key] = keys.countCall(key, now) || becameHot[key]
		}
	}
	assert.Equal(t, map[string]bool{first: true, second: true}, becameHot)
}
