package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/sluicedb/sluice/"

// listPackages maps each package to the packages in one of go list's fields.
func listPackages(t *testing.T, field, pattern string) map[string][]string {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+pattern).Output()
	require.NoError(t, err)
	packages := make(map[string][]string)
	for line := range strings.Lines(string(output)) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	require.NotEmpty(t, packages)
	return packages
}

func TestImportsPointDown(t *testing.T) {
	layers := []string{"internal", "memory", "protocol", "engine", "limitheader", "caller", "client", "shard", "raft", "server", "transfer", "examples", "sdk", "cmd", "test", "bench"}
	layerOf := func(path string) int {
		folder, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
		return slices.Index(layers, folder)
	}
	for name, imports := range listPackages(t, "Imports", "...") {
		require.GreaterOrEqual(t, layerOf(name), 0, "%s has no place in the layout", name)
		for _, imported := range imports {
			if strings.HasPrefix(imported, module) {
				assert.LessOrEqual(t, layerOf(imported), layerOf(name), "%s imports %s", name, imported)
			}
		}
	}
}

func TestOnlyTheCatalogJoinsTheFamiliesOfCommands(t *testing.T) {
	const commands = module + "engine/command/"
	for name, imports := range listPackages(t, "Imports", "engine/...") {
		for _, imported := range imports {
			if strings.HasPrefix(imported, commands) {
				assert.Equal(t, commands+"catalog", name, "it imports %s", imported)
			}
		}
	}
}

func TestEngineDoesNoIO(t *testing.T) {
	for name, imports := range listPackages(t, "Imports", "engine/...") {
		for _, imported := range []string{"os", "net/http", "log", "log/slog", "syscall"} {
			assert.NotContains(t, imports, imported, name)
		}
	}
}

func TestClientNeedsNoRaftLuaOrServer(t *testing.T) {
	for name, dependencies := range listPackages(t, "Deps", "client/...") {
		for _, dependency := range dependencies {
			assert.NotRegexp(t, `hashicorp/raft|gopher-lua|sluice/(server|raft|shard|engine/command)`, dependency, name)
		}
	}
}
