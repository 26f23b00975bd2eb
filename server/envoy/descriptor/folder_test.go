package descriptor

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openFolder takes the content of each path. Content that starts with "-> " makes a link.
func openFolder(t *testing.T, files map[string]string) (*Config, error) {
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	value, err := Open(folder, slog.New(slog.DiscardHandler))
	return value.Current(), err
}

func fileOf(domain string) string {
	return "domain: " + domain + "\ndescriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 1}}]\n"
}

func TestEveryFileOfAFolderIsRead(t *testing.T) {
	config, err := openFolder(t, map[string]string{
		"shop.yaml":           fileOf("shop"),
		"shop.yaml.v2":        fileOf("shop2"),
		"search":              "\ufeff" + fileOf("search"),
		"api.json":            `{"descriptors": [], "domain": "api"}`,
		"team-b/billing.yaml": fileOf("billing"),
		"team-b/loop":         "-> ..",
		"alias.yaml":          "-> team-b/billing.yaml",
		// This is how a ConfigMap shows a file in a subfolder.
		"..2027/team-c/mail": fileOf("mail"),
		"..data":             "-> ..2027",
		"team-c":             "-> ..data/team-c",
		// These have no limits of their own.
		"shop.yaml.bak":  fileOf("shop"),
		"search~":        "\ufeff" + fileOf("search"),
		".shop.yaml.swp": "\x00",
		"README.md":      "# Limits\n\n" + fileOf("example"),
		"OWNERS":         "approvers: [team-b]\n",
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"api", "billing", "mail", "search", "shop", "shop2"}, slices.Sorted(maps.Keys(config.domains)))
	assert.Len(t, config.Warnings, 4)
}

func TestRefusedFolders(t *testing.T) {
	crowded := make(map[string]string)
	for i := range maxEntries {
		crowded[fmt.Sprint("sub/", i)] = ""
	}
	for want, files := range map[string]map[string]string{
		"search: line 2":    {"shop.yaml": fileOf("shop"), "search": "domain: search\n\tdescriptors: []"},
		"no such file":      {"shop.yaml": fileOf("shop"), "search": "-> gone"},
		"and holds 0":       {"notes.txt": "Nothing yet."},
		"at most 1000 file": crowded,
	} {
		_, err := openFolder(t, files)
		assert.ErrorContains(t, err, want)
	}
}
