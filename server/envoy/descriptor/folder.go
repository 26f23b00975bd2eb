package descriptor

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/server/reload"
)

// The bounds of a folder, with all that is in its subfolders.
const (
	maxEntries    = 1000
	maxFolderSize = 16 << 20
)

// Open loads the files of a folder and of its subfolders.
func Open(folder string, log *slog.Logger) (*reload.Value[Config], error) {
	return reload.Open(reload.Source[Config]{
		Name:    "Envoy limits",
		List:    func() ([]string, error) { return list(folder) },
		MaxSize: maxFolderSize,
		Parse: func(files []reload.File, _ *Config) (*Config, error) {
			config, err := Parse(files)
			if err != nil {
				return nil, err
			}
			for _, warning := range config.Warnings {
				log.Warn("a part of the Envoy limits is ignored", "cause", warning)
			}
			if len(config.Files) == 0 {
				return nil, fmt.Errorf("%s must hold at least one file that names a domain, and holds 0", folder)
			}
			return config, nil
		},
		Digest: func(config *Config) string { return config.Digest },
	})
}

func list(folder string) ([]string, error) {
	w := walker{seen: make(map[string]bool)}
	err := w.visit(folder)
	if len(w.seen) > 1+maxEntries {
		err = fmt.Errorf("%s may hold at most %d files and folders", folder, maxEntries)
	}
	return w.files, err
}

// A walker lists the files under a folder. It follows symbolic links, because a
// Kubernetes ConfigMap has them in place of both files and subfolders.
type walker struct {
	files []string
	// seen has real paths, so that a link cannot cause a loop or a second reading.
	seen map[string]bool
}

func (w *walker) visit(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || w.seen[target] || len(w.seen) > 1+maxEntries {
		return err
	}
	w.seen[target] = true
	stat, err := os.Stat(path)
	if err != nil {
		return err
	}
	if stat.Mode().IsRegular() {
		w.files = append(w.files, path)
	}
	if !stat.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		// Hidden names are editors' files and a ConfigMap's ..data, into which the
		// other names link. Only root may read a volume's lost+found.
		if name := entry.Name(); err == nil && name[0] != '.' && name != "lost+found" {
			err = w.visit(filepath.Join(path, name))
		}
	}
	return err
}

// Parse reads files in the order of their paths.
func Parse(files []reload.File) (*Config, error) {
	b := builder{Config: &Config{domains: make(map[string]*node)}, keys: make(map[string]string), windows: make(map[windowID]*Limit)}
	digest := sha256.New()
	for _, file := range files {
		b.path = file.Path
		if reason := b.reasonToSkip(file); reason != "" {
			b.warn(reason)
			continue
		}
		if err := b.addFile(file.Content); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		b.Files = append(b.Files, file)
		digest.Write(file.Content)
	}
	const digestSize = 6
	b.Digest = hex.EncodeToString(digest.Sum(nil)[:digestSize])
	return b.Config, nil
}

// domainField finds where a file names its domain, even if the file has a mistake elsewhere.
var domainField = regexp.MustCompile(`(?m)(^\x{feff}?|[{,])[ \t"']*domain["']? *:[^,\r\n]*`)

// reasonToSkip returns why a file is not read, or "". A file of limits can have any name, but a
// folder may also hold notes and backup copies, which envoyproxy/ratelimit would refuse.
func (b *builder) reasonToSkip(file reload.File) string {
	extension := strings.ToLower(filepath.Ext(file.Path))
	if extension == ".yaml" || extension == ".yml" {
		return ""
	}
	domain := domainField.Find(file.Content)
	if domain == nil || extension == ".md" {
		return "the file is skipped, because it is not YAML that names a domain"
	}
	isOriginal := func(earlier reload.File) bool {
		suffix, found := strings.CutPrefix(file.Path, earlier.Path)
		isBackupName := found && (suffix == "~" || filepath.Ext(earlier.Path) != "")
		return isBackupName && bytes.Equal(domainField.Find(earlier.Content), domain)
	}
	if at := slices.IndexFunc(b.Files, isOriginal); at >= 0 {
		return "the file is skipped as a backup copy of " + b.Files[at].Path
	}
	return ""
}
