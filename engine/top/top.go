// Package top finds the keys that were counted most in the last minute, in bounded memory and at
// almost no cost per count.
//
// Under light load a sketch counts every call. Under heavy load it counts a random sample, and each
// sampled call also counts for the calls that were skipped before it. Only the frequent keys of the
// sample are kept, by the Misra-Gries method, which makes a count too low by at most 1/256 of all
// calls.
package top

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// MaxKeySize is how much of a key is kept.
const MaxKeySize = 512

const (
	intervalLength = 10_000 // ms
	intervalCount  = 6
	keysKept       = 256
	// The sampling rate falls when a second brings more samples than this, and rises when it brings
	// fewer than a quarter as many.
	samplesPerSecond = 4096
)

// A Sketch counts keys. It is not safe for concurrent use.
type Sketch struct {
	// skip is how many more calls pass before the next sample, and weight is how many calls that
	// sample counts for.
	skip, weight int64
	stride       int64
	// second is the second in which samples are being counted. From the time stale on, the next
	// call is sampled whatever skip says, because the load may have dropped.
	second, stale int64
	samples       int

	intervals [intervalCount]interval
}

// An interval holds the counts of intervalLength milliseconds.
type interval struct {
	number int64
	counts map[string]*int64
}

// Count counts one call.
func (s *Sketch) Count(key []byte, now int64) {
	s.skip--
	if s.skip < 0 || now >= s.stale {
		s.sample(key, now)
	}
}

func (s *Sketch) sample(key []byte, now int64) {
	weight := s.weight
	if now >= s.stale {
		weight = 1
	}
	s.adapt(now / 1000)
	s.stale = now + 1000
	s.weight = 1 + rand.Int64N(2*s.stride+1)
	s.skip = s.weight - 1

	number := now / intervalLength
	current := &s.intervals[number%intervalCount]
	if current.number != number || current.counts == nil {
		*current = interval{number, make(map[string]*int64)}
	}
	key = key[:min(len(key), MaxKeySize)]
	if count := current.counts[string(key)]; count != nil {
		*count += weight
		return
	}
	if len(current.counts) == 2*keysKept {
		current.dropRare()
	}
	current.counts[string(key)] = new(weight)
}

// adapt sets the stride, which is how many calls are skipped on average.
func (s *Sketch) adapt(second int64) {
	s.samples++
	switch {
	case s.samples > samplesPerSecond:
		s.stride, s.samples = 2*s.stride+1, samplesPerSecond/2
	case second > s.second+1:
		s.stride, s.samples, s.second = 0, 0, second
	case second > s.second:
		if s.samples < samplesPerSecond/4 {
			s.stride = s.stride * int64(s.samples) / (samplesPerSecond / 2)
		}
		s.samples, s.second = 0, second
	}
}

// dropRare subtracts the median from all counts and drops the keys that reach 0, which is at least
// half of them.
func (s *interval) dropRare() {
	counts := make([]int64, 0, len(s.counts))
	for _, count := range s.counts {
		counts = append(counts, *count)
	}
	slices.Sort(counts)
	for key, count := range s.counts {
		*count -= counts[keysKept]
		if *count <= 0 {
			delete(s.counts, key)
		}
	}
}

// AddTo adds the counts of about the last minute to totals.
func (s *Sketch) AddTo(totals map[string]int64, now int64) {
	for _, interval := range s.intervals {
		if interval.number > now/intervalLength-intervalCount {
			for key, count := range interval.counts {
				totals[key] += *count
			}
		}
	}
}

// An Entry is a key and its count.
type Entry struct {
	Key   string
	Count int64
}

// Largest returns up to limit of the totals, largest first.
func Largest(totals map[string]int64, limit int) []Entry {
	entries := make([]Entry, 0, len(totals))
	for key, count := range totals {
		entries = append(entries, Entry{key, count})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Key, b.Key)) })
	return entries[:min(limit, len(entries))]
}
