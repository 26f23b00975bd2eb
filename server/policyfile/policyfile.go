// Package policyfile keeps a node's policies in step with their file.
package policyfile

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server/reload"
)

// A File is a file of policies. A nil File stands for a node that has no policies.
type File struct{ policies *reload.Value[policy.Set] }

// Open loads a file.
func Open(path string) (*File, error) {
	policies, err := reload.Open(reload.Source[policy.Set]{
		Name:    "policies",
		List:    func() ([]string, error) { return []string{path}, nil },
		MaxSize: policy.MaxFileSize,
		Parse:   parse,
		Digest:  func(set *policy.Set) string { return set.Digest },
	})
	return &File{policies}, err
}

func parse(files []reload.File, old *policy.Set) (*policy.Set, error) {
	parsed, err := policy.Parse(files[0].Content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0].Path, err)
	}
	parsed.InheritCounts(old)
	return parsed, nil
}

// Policies returns the policies of the last good version.
func (f *File) Policies() *policy.Set {
	if f == nil {
		return nil
	}
	return f.policies.Current()
}

// Status describes the version in use. It is empty for a nil File.
func (f *File) Status() reload.Status {
	if f == nil {
		return reload.Status{}
	}
	return f.policies.Status()
}

// Digest returns a hash of the policies in use, by which nodes can tell whether theirs are the
// same.
func (f *File) Digest() string { return f.Status().Digest }

// WatchIn has a set reload the file when it changes.
func (f *File) WatchIn(set *reload.Set) { set.Watch(f.policies) }
