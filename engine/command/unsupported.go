package command

import (
	"fmt"
	"slices"
	"strings"
)

// outOfScope lists the parts of Redis that have nothing to do with rate limits.
var outOfScope = map[string]string{
	"sharded pub/sub":   "spublish ssubscribe sunsubscribe",
	"streams":           "xadd xack xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup xrevrange xsetid xtrim",
	"blocking commands": "blpop brpop blmove blmpop brpoplpush bzpopmin bzpopmax bzmpop",
	"geo commands":      "geoadd geodist geohash geopos georadius georadiusbymember geosearch geosearchstore",
	"bitmaps":           "setbit getbit bitcount bitfield bitfield_ro bitop bitpos",
	"functions":         "function fcall fcall_ro",
	"modules":           "module",
}

func unknownCommand(args [][]byte) error {
	name := Excerpt(args[0])
	for feature, commands := range outOfScope {
		if slices.Contains(strings.Fields(commands), strings.ToLower(string(name))) {
			return fmt.Errorf("ERR unknown command '%s': Sluice does not support %s", name, feature)
		}
	}
	var shown strings.Builder
	for _, arg := range args[1:] {
		if shown.Len() >= maxExcerpt {
			break
		}
		fmt.Fprintf(&shown, "'%s' ", Excerpt(arg))
	}
	if len(args) == 1 {
		return fmt.Errorf("ERR unknown command '%s'", name)
	}
	return fmt.Errorf("ERR unknown command '%s', with args beginning with: %s", name, shown.String())
}
