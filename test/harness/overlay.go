package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// An Edit changes a source file for one build, so that Sluice itself needs no hooks for tests.
type Edit struct {
	// File is relative to the module's root. Each Old in it is replaced by New.
	File, Old, New string
	// Addition is put at the end of the file. The packages os and time are imported if it uses them.
	Addition string
}

// Overlay writes the edited files into a folder, and returns the flag that makes a go command use them.
func Overlay(folder string, edits ...Edit) (flag string, err error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	replaced := make(map[string]string)
	for i, edit := range edits {
		path := filepath.Join(strings.TrimSpace(string(root)), edit.File)
		source, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if !strings.Contains(string(source), edit.Old) {
			return "", fmt.Errorf("%s no longer has %q; mend the edit", edit.File, edit.Old)
		}
		edited := strings.ReplaceAll(string(source), edit.Old, edit.New)
		for _, name := range []string{"os", "time"} {
			if quoted := strconv.Quote(name); strings.Contains(edit.Addition, name+".") && !strings.Contains(edited, quoted) {
				edited = strings.Replace(edited, "import (", "import ("+quoted+";", 1)
			}
		}
		replaced[path] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		if err := os.WriteFile(replaced[path], []byte(edited+edit.Addition), 0o600); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, "overlay.json")
	return "-overlay=" + path, os.WriteFile(path, overlay, 0o600)
}
