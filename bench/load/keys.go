package load

import "math/rand/v2"

// Keys yields the number of each request's key, below MaxKeys, until it runs out.
type Keys func() (key uint32, ok bool)

// RandomKeys draws uniformly from the first count keys, without end.
func RandomKeys(count int) Keys {
	source := rand.NewPCG(rand.Uint64(), rand.Uint64())
	return func() (uint32, bool) {
		// Scaling 32 random bits avoids a division, and the bias is negligible.
		return uint32((source.Uint64() >> 32) * uint64(count) >> 32), true
	}
}

// ZipfKeys draws from the first count keys by Zipf's law, so that of a million keys the busiest has
// 7% of the calls. Drawing is slow, so it draws a long sequence once and repeats that.
func ZipfKeys(count int) Keys {
	const exponent, runLength = 1.001, 1 << 22
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), exponent, 1, uint64(count-1))
	// Keys are loaded in order, and the busy ones must not lie side by side.
	byRank, run := rand.Perm(count), make([]uint32, runLength)
	for i := range run {
		run[i] = uint32(byRank[zipf.Uint64()])
	}
	next := 0
	return func() (uint32, bool) {
		next++
		return run[next%runLength], true
	}
}

// RandomOf draws uniformly from the given keys, without end.
func RandomOf(keys []uint32) Keys {
	next := RandomKeys(len(keys))
	return func() (uint32, bool) {
		index, _ := next()
		return keys[index], true
	}
}

// EachKey yields each of the first count keys once.
func EachKey(count int) Keys {
	next := 0
	return func() (uint32, bool) {
		next++
		return uint32(next - 1), next <= count
	}
}
