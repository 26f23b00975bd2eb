package protocol

import (
	"bytes"
	"strconv"
	"sync"
)

// Slots is the number of Redis Cluster slots.
const Slots = 16384

// Slot returns the slot that Redis Cluster clients compute for key. Only the
// hash tag counts when key has one: the text between the first { and the next }.
func Slot(key []byte) int { return int(crc16(HashTag(key)) % Slots) }

// HashTag returns the part of key that decides its slot.
func HashTag(key []byte) []byte {
	if bytes.IndexByte(key, '{') < 0 {
		return key
	}
	_, rest, _ := bytes.Cut(key, []byte("{"))
	if tag, _, closed := bytes.Cut(rest, []byte("}")); closed && len(tag) > 0 {
		return tag
	}
	return key
}

// IsTag reports whether key can serve as a hash tag, and so has none of its own.
func IsTag(key []byte) bool { return len(key) > 0 && bytes.IndexByte(key, '}') < 0 }

// Tag returns a hash tag that puts other keys into the slot of this one: the key
// itself, or its own tag, or else a number.
func Tag(key []byte) []byte {
	if tag := HashTag(key); IsTag(tag) {
		return tag
	}
	return TagOfSlot(Slot(key))
}

// MaxShortTag bounds the size of what ShortTag returns.
const MaxShortTag = 128

// ShortTag is like Tag, but also returns a number if the tag is longer than MaxShortTag.
func ShortTag(key []byte) []byte {
	if tag := Tag(key); len(tag) <= MaxShortTag {
		return tag
	}
	return TagOfSlot(Slot(key))
}

// TagOfSlot returns a number that hashes to the slot.
func TagOfSlot(slot int) []byte { return slotTags()[slot] }

// slotTags has the least positive number whose digits hash to each slot.
var slotTags = sync.OnceValue(func() *[Slots][]byte {
	tags := new([Slots][]byte)
	var digits []byte
	for number, missing := int64(1), len(tags); missing > 0; number++ {
		digits = strconv.AppendInt(digits[:0], number, 10)
		if tag := &tags[Slot(digits)]; *tag == nil {
			*tag = bytes.Clone(digits)
			missing--
		}
	}
	return tags
})

// ShardOf returns which of a cluster's count shards holds a key. Each has a run of slots.
func ShardOf(key []byte, count int) int {
	if count == 1 {
		return 0
	}
	return Slot(key) * count / Slots
}

// SlotsOf returns the first and last slot of one of count shards.
func SlotsOf(shard, count int) (first, last int) {
	return (shard*Slots + count - 1) / count, ((shard+1)*Slots+count-1)/count - 1
}

// crc16 is CRC-16/XMODEM. It takes eight bytes a step, because the usual loop
// waits on one table load per byte and would cost as much as a decision.
func crc16(data []byte) uint16 {
	var crc uint16
	t := &crcTables
	for ; len(data) >= 8; data = data[8:] {
		crc = t[7][data[0]^byte(crc>>8)] ^ t[6][data[1]^byte(crc)] ^
			(t[5][data[2]] ^ t[4][data[3]] ^ t[3][data[4]] ^ t[2][data[5]] ^ t[1][data[6]] ^ t[0][data[7]])
	}
	if len(data) >= 4 {
		crc = t[3][data[0]^byte(crc>>8)] ^ t[2][data[1]^byte(crc)] ^ (t[1][data[2]] ^ t[0][data[3]])
		data = data[4:]
	}
	for _, b := range data {
		crc = crc<<8 ^ t[0][b^byte(crc>>8)]
	}
	return crc
}

// crcTables[n][b] is the checksum of the byte b followed by n zero bytes.
var crcTables = func() (tables [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ polynomial*(crc>>15)
			}
			tables[n][b] = crc
		}
	}
	return tables
}()
