package test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const clientPackage = "github.com/sluicedb/sluice/client"

// A Go example may use these packages, and the variables in surroundings.
var examplePackages = []string{"context", "errors", "fmt", "log", "net/http", "net/netip", "time", clientPackage, clientPackage + "/backoff", clientPackage + "/middleware"}

const surroundings = `package example
import ("%s")
var (
	ctx    context.Context
	sluice *client.Client
	routes http.Handler
)
func _() error {
	%s
	return nil
}`

// exportFiles maps each of the packages to the compiler's description of it.
var exportFiles = sync.OnceValues(func() (map[string]string, error) {
	output, err := exec.Command("go", append([]string{"list", "-export", "-f", "{{.Export}}"}, examplePackages...)...).Output()
	files := make(map[string]string)
	for i, file := range strings.Split(strings.TrimSpace(string(output)), "\n") {
		files[examplePackages[i]] = file
	}
	return files, err
})

// compileExample returns an example's errors, except those about unused variables and imports.
func compileExample(t *testing.T, example string) (faults []error) {
	exported, err := exportFiles()
	require.NoError(t, err)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "example.go", fmt.Sprintf(surroundings, strings.Join(examplePackages, `"; "`), example), 0)
	if err != nil {
		return []error{err}
	}
	config := types.Config{
		Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exported[path]) }),
		Error: func(err error) {
			if fault, _ := errors.AsType[types.Error](err); !strings.Contains(fault.Msg, "and not used") {
				faults = append(faults, err)
			}
		},
	}
	_, _ = config.Check("example", files, []*ast.File{file}, nil)
	return faults
}

func TestManualGoExamplesCanFail(t *testing.T) {
	assert.Empty(t, compileExample(t, `d, err := sluice.Take(ctx, "k", client.Limit{Rule: "1/s"})`))
	assert.NotEmpty(t, compileExample(t, `d, err := sluice.Take(ctx, "k", "1/s")`))
}
