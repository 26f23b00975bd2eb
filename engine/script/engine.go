// Package script runs Lua scripts as Redis does: it keeps them, gives them the
// redis library, and converts between replies and Lua's values.
//
// Neither an Engine nor an Interpreter takes a lock, so only one caller may use
// each at a time.
package script

import "github.com/sluicedb/sluice/engine/script/lua"

// chunkName is what errors call a script.
const chunkName = "user_script"

// An Engine holds a node's scripts, and an interpreter for them.
type Engine struct {
	cache     cache
	templates *lua.Templates
	*Interpreter
}

// NewEngine returns an engine whose scripts log through log, as in NewInterpreter.
func NewEngine(log func(level int, message string)) *Engine {
	in := NewInterpreter(log)
	return &Engine{cache: newCache(), templates: in.machine.NewTemplates(chunkName), Interpreter: in}
}
