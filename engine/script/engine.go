// Package script runs Lua scripts as Redis does: it keeps them, gives them the
// redis library, and converts between replies and Lua's values.
//
// Neither an Engine nor an Interpreter takes a lock, so only one caller may use
// each at a time.
package script

// An Engine holds a node's scripts, and an interpreter for them.
type Engine struct {
	cache cache
	*Interpreter
}

// NewEngine returns an engine whose scripts log through log, as in NewInterpreter.
func NewEngine(log func(level int, message string)) *Engine {
	return &Engine{cache: newCache(), Interpreter: NewInterpreter(log)}
}
