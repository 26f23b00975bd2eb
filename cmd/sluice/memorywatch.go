package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluicedb/sluice/memory"
)

// logFullMemory warns when memory fills and once a minute while it is short, until ctx is done.
func logFullMemory(ctx context.Context, budget *memory.Budget, log *slog.Logger) {
	const lookEvery, warnEvery = 100 * time.Millisecond, time.Minute
	var reported int64
	for short := false; ; {
		rest, shortages := lookEvery, budget.Shortages()
		// Under a flood, keys expire and are replaced too fast for a look at the level to tell.
		if budget.Exhausted() || shortages > reported {
			log.Warn("memory is full: new subjects of policies and gateways share limiters, and other new keys are refused; raise --max-memory",
				"used", byteSize(budget.Used()), "max_memory", byteSize(budget.Limit()), "shared_decisions", shortages-reported)
			short, reported, rest = true, shortages, warnEvery
		} else if short {
			log.Info("memory has room again", "used", byteSize(budget.Used()))
			short = false
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
	}
}
