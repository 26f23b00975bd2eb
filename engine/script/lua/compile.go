package lua

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// MaxSourceSize bounds a program's text.
	MaxSourceSize = 256 << 10

	maxNesting   = 500
	maxFunctions = 1000
	maxFields    = 20_000
	// maxSearches bounds the work of the compiler's searches for names, which could otherwise grow
	// with the square of the source's size.
	maxSearches = 50_000_000
)

// A Program is compiled Lua. It never changes, so machines may share it.
type Program struct {
	main *Function
	// literals are the numbers and strings of a program that shares a template's code.
	literals []Value
	// Functions is the number of functions that the source defines.
	Functions int
	// Size estimates the bytes that the program takes.
	Size int
}

// Compile compiles a program for Run. Errors give positions in name. It reads
// only the machine's globals, so it is safe while the machine runs another program.
func (m *Machine) Compile(source, name string) (*Program, error) {
	c := compiler{globals: m.globals, name: &name}
	return c.compile(source)
}

// Load compiles a function for the running program, and charges that program's budget.
func (m *Machine) Load(source, name string) (Value, error) {
	const fixedBytes, bytesPerSourceByte = 16 << 10, 256
	m.Allocate(fixedBytes + min(len(source), MaxSourceSize)*bytesPerSourceByte)
	c := compiler{globals: m.globals, name: &name}
	program, err := c.compile(source)
	m.Spend(c.searches)
	if err != nil {
		return Nil, err
	}
	return program.main.Value(), nil
}

// A compiler turns a syntax tree into closures, in one pass.
type compiler struct {
	globals    *Table
	name       *string
	isTemplate bool
	// locals are those in scope, of all enclosing functions, innermost last.
	locals []local
	scope  *functionScope

	// steps is the cost of what has been compiled so far of the current block.
	steps       int
	line, depth int
	// spareSites are allocated together, because a program needs many.
	spareSites []site

	nodes, functions, searches int
}

// A compileError is raised as a panic from any depth of the compiler, and recovered in compile.
type compileError string

func (c *compiler) compile(source string) (program *Program, err error) {
	const bytesPerNode = 64
	if len(source) > MaxSourceSize {
		return nil, fmt.Errorf("%s: a script may have at most %d bytes", *c.name, MaxSourceSize)
	}
	statements, err := parseSource(source, *c.name)
	if err != nil {
		return nil, err
	}
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case compileError:
			err = fmt.Errorf("%s:%d: %s", *c.name, c.line, failure)
		default:
			err = fmt.Errorf("%s: cannot be compiled: %v", *c.name, failure)
		}
	}()
	c.line = 1
	main, _ := c.prototype(&ast.ParList{HasVargs: true}, statements)
	return &Program{main: &Function{prototype: main}, Functions: c.functions - 1, Size: c.nodes * bytesPerNode}, nil
}

// readers are reused because the parser would otherwise allocate a buffer that is larger than most
// scripts.
var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func parseSource(source, name string) ([]ast.Stmt, error) {
	reader := readers.Get().(*bufio.Reader)
	defer readers.Put(reader)
	reader.Reset(strings.NewReader(source))
	statements, err := parse.Parse(reader, name)
	failure, ok := errors.AsType[*parse.Error](err)
	if !ok {
		return statements, err
	}
	line, token, problem := failure.Pos.Line, excerpt(failure.Token), failure.Message
	if line == parse.EOF {
		line, token = strings.Count(source, "\n")+1, "<eof>"
	}
	if problem == "syntax error" {
		problem = "unexpected symbol"
	}
	return nil, fmt.Errorf("%s:%d: %s near '%s'", name, line, problem, token)
}

// enter must be called before a node is compiled. It counts the node, and returns the line to pass
// to leave afterwards.
func (c *compiler) enter(node ast.PositionHolder) (outerLine int) {
	outerLine, c.line = c.line, max(node.Line(), 1)
	c.steps++
	c.nodes++
	c.depth++
	c.checkNesting(c.depth)
	return outerLine
}

func (c *compiler) leave(outerLine int) { c.depth, c.line = c.depth-1, outerLine }

func (c *compiler) checkNesting(depth int) {
	if depth > maxNesting {
		panic(compileError("chunk has too many syntax levels"))
	}
}

func (c *compiler) search(length int) {
	c.searches += length
	if c.searches > maxSearches {
		panic(compileError("chunk has too many names and constants"))
	}
}

// site returns a new site for the current node. operands are the variables that it works on.
func (c *compiler) site(role role, operands ...variable) *site {
	const fewest, most = 4, 16
	if len(c.spareSites) == 0 {
		c.spareSites = make([]site, min(fewest+c.nodes/2, most))
	}
	at := &c.spareSites[0]
	c.spareSites = c.spareSites[1:]
	at.source, at.line, at.role, at.levels = c.name, int32(c.line), role, c.depth-c.scope.depth
	copy(at.operands[:], operands)
	return at
}
