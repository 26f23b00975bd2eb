package ratelimit

import (
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// maxDuration bounds a block and a holder's slot. It is 100 years.
const maxDuration = 36525 * rule.Day

// The durations of a block that are not times.
const untilLifted, lift = -1, 0

func parseBlock(arg []byte) (int64, error) {
	return command.ParseBounded("ms", arg, untilLifted, maxDuration)
}

func block(c *Context) error {
	duration, err := parseBlock(c.Args[2])
	if err == nil {
		err = c.block(c.Args[1], duration)
	}
	if err == nil {
		c.Reply.OK()
	}
	return err
}

func (c *Context) block(name []byte, duration int64) error {
	if err := c.openLimiterKey(name); err != nil {
		return err
	}
	key := &c.Key
	if !key.Exists() && duration != lift {
		if err := c.CheckRoom(key); err != nil {
			return err
		}
	}
	c.limiter.Load(key.Value(), key.ExpiresAt(), nil)
	switch duration {
	case untilLifted:
		c.limiter.Block(limiter.Never)
	case lift:
		c.limiter.Block(0)
	default:
		c.limiter.Block(max(c.limiter.BlockedUntil(), c.Now+duration))
	}
	c.storeLimiter()
	e := blockEvent(duration)
	e.Key = name
	c.LogEvent(e)
	return nil
}
