package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluicedb/sluice/memory"
)

// logFullMemory warns when memory fills and once a minute while it is short, until ctx is done.
func logFullMemory(ctx context.Context, budget *memory.Budget, log *slog.Logger) {
	const checkEvery, warnEvery = time.Second, time.Minute
	var reported int64
	wasFull := false
	for {
		pause := checkEvery
		shortages := budget.Shortages()
		// Under a flood, keys expire and are replaced so fast that a check may miss the moments
		// when memory is full. The count of shortages does not.
		if budget.Exhausted() || shortages > reported {
			log.Warn("memory is full: new subjects of policies and gateways share limiters, and other new keys are refused; raise --max-memory",
				"used", byteSize(budget.Used()), "max_memory", byteSize(budget.Limit()), "shared_decisions", shortages-reported)
			wasFull = true
			reported = shortages
			pause = warnEvery
		} else if wasFull {
			log.Info("memory has room again", "used", byteSize(budget.Used()))
			wasFull = false
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
