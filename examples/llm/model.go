package main

import (
	"context"
	"iter"
	"time"
)

// complete stands in for a model. It streams the prompt's words back, one token
// each, until it has run out of them or of maxTokens, or the caller has gone.
func complete(ctx context.Context, prompt []string, maxTokens int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, word := range prompt[:min(len(prompt), maxTokens)] {
			if !yield(word) {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(*tokenTime):
			}
		}
	}
}
