package library

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/sluicedb/sluice/engine/script/lua"
)

func openBit(m *lua.Machine) {
	m.Library("bit", lua.Builtins{
		"tobit":   func(c call) int { return returnBits(c, bitsArg(c, 1)) },
		"bnot":    func(c call) int { return returnBits(c, ^bitsArg(c, 1)) },
		"bswap":   func(c call) int { return returnBits(c, bits.ReverseBytes32(bitsArg(c, 1))) },
		"band":    combine(func(a, b uint32) uint32 { return a & b }),
		"bor":     combine(func(a, b uint32) uint32 { return a | b }),
		"bxor":    combine(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  shift(func(a uint32, n int) uint32 { return a << n }),
		"rshift":  shift(func(a uint32, n int) uint32 { return a >> n }),
		"arshift": shift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
		"tohex":   toHex,
	})
}

// bitsArg converts an argument to 32 bits as LuaBitOp does. Adding 2^52 + 2^51 rounds the number
// and leaves the integer in the lowest bits of the sum.
func bitsArg(c call, n int) uint32 { return uint32(math.Float64bits(c.Float(n) + (1<<52 + 1<<51))) }

func returnBits(c call, result uint32) int { return c.ReturnInt(int(int32(result))) }

func combine(operate func(a, b uint32) uint32) func(call) int {
	return func(c call) int {
		result := bitsArg(c, 1)
		for n := c.Count(); n > 1; n-- {
			result = operate(result, bitsArg(c, n))
		}
		return returnBits(c, result)
	}
}

func shift(operate func(a uint32, n int) uint32) func(call) int {
	return func(c call) int { return returnBits(c, operate(bitsArg(c, 1), int(bitsArg(c, 2)%32))) }
}

func toHex(c call) int {
	const allDigits = 8
	c.Spend(formatSteps)
	number, digits, layout := bitsArg(c, 1), allDigits, "%08x"
	if c.Count() > 1 {
		digits = int(int32(bitsArg(c, 2)))
	}
	if digits < 0 {
		digits, layout = -digits, "%08X"
	}
	return c.ReturnText(fmt.Sprintf(layout, number)[max(allDigits-digits, 0):])
}
