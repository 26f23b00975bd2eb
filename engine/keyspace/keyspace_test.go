package keyspace

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/memory"
)

func newKeyspace(t *testing.T, maxMemory int64) *Keyspace {
	budget := memory.NewBudget(maxMemory)
	k := New(budget)
	t.Cleanup(func() {
		k.Clear()
		assert.Zero(t, budget.Used())
	})
	return k
}

func (k *Keyspace) open(name string, now int64) *Key {
	key := new(Key)
	key.Open(k.DB(0), []byte(name), ProbeFor([]byte(name)), now)
	return key
}

func TestAKeyHasOneKindUntilItExpires(t *testing.T) {
	k := newKeyspace(t, 1<<30)
	for _, kind := range []Kind{String, Limiter, Subject} {
		k.open("a", 0).Put(kind, 10, []byte("value"))
		key := k.open("a", 9)
		assert.Equal(t, kind, key.Kind())
		assert.Equal(t, "value", string(key.Value()))
		assert.Nil(t, key.Object())
	}
	assert.False(t, k.open("a", 10).Exists())
	assert.Zero(t, k.DB(1).Len())
}

func TestAWatchIsBrokenByAChangeOrAnExpiry(t *testing.T) {
	k := newKeyspace(t, 1<<30)
	k.open("a", 0).Put(String, 10, nil)
	k.open("a", 0).Watch(1)
	k.open("b", 0).Watch(2)
	assert.True(t, k.Unchanged(1, 9))
	assert.False(t, k.Unchanged(1, 10))
	k.open("b", 0).Put(String, Never, nil)
	k.open("b", 0).Delete()
	assert.False(t, k.Unchanged(2, 0))
}

// follow applies records to plain copies of the values.
func follow(t *testing.T, copies map[string][]byte, records []byte) {
	for len(records) > 0 {
		var r record.Record
		var err error
		records, err = r.Decode(records)
		require.NoError(t, err)
		switch name := string(r.Key); r.Op {
		case record.Delete:
			delete(copies, name)
		case record.Patch:
			copies[name] = append(copies[name], make([]byte, r.Size)...)[:r.Size]
			copy(copies[name][r.Offset:], r.Value)
		default:
			copies[name] = slices.Clone(r.Value)
		}
	}
}

func TestRecordsRebuildEveryValue(t *testing.T) {
	k, random, copies := newKeyspace(t, 1<<30), rand.New(rand.NewPCG(1, 2)), make(map[string][]byte)
	var recorder Recorder
	k.SetRecorder(&recorder)
	for batch := range 2000 {
		for range random.IntN(8) {
			key := k.open(strconv.Itoa(random.IntN(3)), 0)
			switch value, choice := key.Value(), random.IntN(12); {
			case choice == 0:
				key.Delete()
			case choice == 1 || len(value) == 0:
				key.Put(Subject, Never, slices.Repeat([]byte{byte(batch)}, random.IntN([]int{64, 9000}[random.IntN(2)])))
			default:
				at := random.IntN(len(value))
				value[at]++
				value[len(value)-1]++
				key.StorePart(Subject, Never, len(value), Span{at, at + 1})
			}
		}
		follow(t, copies, recorder.Finish())
		for name := range 3 {
			require.Equal(t, string(k.open(strconv.Itoa(name), 0).Value()), string(copies[strconv.Itoa(name)]), "batch %d", batch)
		}
	}
}

func TestChangesThatLieFarApartAreRecordedWithoutWhatIsBetween(t *testing.T) {
	const size = 1 << 20
	k := newKeyspace(t, 1<<30)
	k.open("a", 0).Store(Subject, Never, size)
	var recorder Recorder
	k.SetRecorder(&recorder)
	for _, at := range []int{0, size / 2} {
		k.open("a", 0).StorePart(Subject, Never, size, Span{at, at + 1})
	}
	assert.Less(t, len(recorder.Finish()), 4*TailSize)
}

func TestAKeptReceiptOutlivesItsExpiryOnlyForRefunds(t *testing.T) {
	k, id := newKeyspace(t, 1<<30), CallID{Text: []byte("id")}
	receipt := limiter.Receipt{Epoch: 1, ChargedAt: 5, Granted: 9, Returnable: 9}
	k.open("a", 5).KeepReceipt(id, receipt)
	receipt.Returnable = 2
	k.open("a", 6).StoreReceipt(id, receipt)

	found := func(_ limiter.Receipt, found bool) bool { return found }
	assert.True(t, found(k.open("a", receipt.ExpiresAt()-1).Receipt(id)))
	assert.False(t, found(k.open("a", receipt.ExpiresAt()).Receipt(id)))
	assert.False(t, found(k.open("b", 6).Receipt(id)))
	assert.False(t, found(k.open("a", 6).Receipt(CallID{true, id.Text})))
	kept, _ := k.open("a", 4+limiter.RefundLifetime).KeptReceipt(id)
	assert.Equal(t, receipt, kept)
	assert.False(t, found(k.open("a", 5+limiter.RefundLifetime).KeptReceipt(id)))
}

func TestKeptReceiptsTakeLittleOfTheMemory(t *testing.T) {
	const maxMemory, takes = 64 << 20, 20_000
	k, kept := newKeyspace(t, maxMemory), 0
	for i := range takes {
		id := CallID{Text: []byte(strconv.Itoa(i))}
		k.open("a", 0).KeepReceipt(id, limiter.Receipt{Epoch: 1})
		if _, found := k.open("a", limiter.ReceiptLifetime).KeptReceipt(id); found {
			kept++
		}
	}
	assert.InDelta(t, maxMemory/64/129, kept, 1)
}
