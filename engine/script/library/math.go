package library

import (
	"math"
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/script/lua"
)

const radiansPerDegree = math.Pi / 180

func openMath(m *lua.Machine, settings *Settings) {
	builtins := lua.Builtins{
		"abs":   func(c call) int { return c.ReturnFloat(math.Abs(c.Float(1))) },
		"ceil":  func(c call) int { return c.ReturnFloat(math.Ceil(c.Float(1))) },
		"floor": func(c call) int { return c.ReturnFloat(math.Floor(c.Float(1))) },
		"max":   extreme(func(a, b float64) bool { return a > b }),
		"min":   extreme(func(a, b float64) bool { return a < b }),
		"fmod":  remainder,
		"mod":   remainder,
		"atan2": func(c call) int { return slowResult(c, math.Atan2(c.Float(1), c.Float(2))) },
		"pow":   func(c call) int { return slowResult(c, math.Pow(c.Float(1), c.Float(2))) },
		"ldexp": func(c call) int { return slowResult(c, math.Ldexp(c.Float(1), c.Int(2))) },
		"frexp": func(c call) int {
			fraction, exponent := math.Frexp(c.Float(1))
			return c.ReturnFloat(fraction) + c.ReturnInt(exponent)
		},
		"modf":   splitFraction,
		"random": settings.random,
		"randomseed": func(c call) int {
			c.Spend(formatSteps)
			settings.seeded = rand.New(rand.NewPCG(uint64(c.Int(1)), 0))
			return 0
		},
	}
	for name, function := range map[string]func(float64) float64{
		"acos": math.Acos, "asin": math.Asin, "atan": math.Atan, "cos": math.Cos, "cosh": math.Cosh,
		"exp": math.Exp, "log": math.Log, "log10": log10, "sin": math.Sin, "sinh": math.Sinh,
		"sqrt": math.Sqrt, "tan": math.Tan, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / radiansPerDegree },
		"rad": func(x float64) float64 { return x * radiansPerDegree },
	} {
		builtins[name] = func(c call) int { return slowResult(c, function(c.Float(1))) }
	}
	library := m.Library("math", builtins)
	library.Define("huge", lua.Number(math.Inf(1)))
	library.Define("pi", lua.Number(math.Pi))
}

func slowResult(c call, result float64) int {
	const steps = 10
	c.Spend(steps)
	return c.ReturnFloat(result)
}

// log10 is exact for powers of ten, as C's is and Go's is not.
func log10(x float64) float64 {
	result := math.Log10(x)
	if whole := math.Round(result); x > 0 && math.Pow10(int(whole)) == x {
		return whole
	}
	return result
}

func extreme(beats func(a, b float64) bool) func(call) int {
	return func(c call) int {
		best := c.Float(1)
		for n := 2; n <= c.Count(); n++ {
			if number := c.Float(n); beats(number, best) {
				best = number
			}
		}
		return c.ReturnFloat(best)
	}
}

func remainder(c call) int {
	a, b := c.Float(1), c.Float(2)
	// math.Mod loops once for each bit of the quotient.
	_, high := math.Frexp(a)
	_, low := math.Frexp(b)
	c.Spend(2 * max(high-low, 0))
	return c.ReturnFloat(math.Mod(a, b))
}

func splitFraction(c call) int {
	whole, fraction := math.Modf(c.Float(1))
	if math.IsInf(whole, 0) {
		fraction = math.Copysign(0, whole)
	}
	return c.ReturnFloat(whole) + c.ReturnFloat(fraction)
}

func (s *Settings) random(c call) int {
	draw := rand.Float64
	if s.seeded != nil {
		draw = s.seeded.Float64
	}
	least := 1
	switch c.Count() {
	case 0:
		return c.ReturnFloat(draw())
	case 1:
	case 2:
		least = c.Int(1)
	default:
		return c.Fail("wrong number of arguments")
	}
	most := c.Int(c.Count())
	if least > most {
		return c.BadArg(c.Count(), "interval is empty")
	}
	return c.ReturnInt(least + int(draw()*float64(most-least+1)))
}
