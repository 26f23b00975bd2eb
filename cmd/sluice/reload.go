package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sluicedb/sluice/server/reload"
)

// maxCredentialsSize bounds a users file, or a certificate with its key and authorities.
const maxCredentialsSize = 16 << 20

// reloadOnHangup returns the set that SIGHUP acts on. The signal no longer ends the process.
func reloadOnHangup(ctx context.Context, log *slog.Logger) *reload.Set {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return reload.NewSet(ctx, hangups, log)
}

// A fileReader is os.ReadFile, or a function that returns what a reload has just read.
type fileReader func(path string) ([]byte, error)

// watchCredentials loads a value from the files that flags name, and keeps it in step
// with them. The path of a flag that is not given is empty. source needs only its
// Name, and perhaps Expiry.
func watchCredentials[T any](set *reload.Set, source reload.Source[T], paths []string, load func(fileReader) (*T, error)) (*reload.Value[T], error) {
	var watched []string
	var pipes []reload.File
	for _, path := range paths {
		// A pipe, such as the shell's <(command), can be read only once.
		if stat, err := os.Stat(path); err == nil && !stat.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			pipes = append(pipes, reload.File{Path: path, Content: content})
		} else if path != "" {
			watched = append(watched, path)
		}
	}
	source.MaxSize = maxCredentialsSize
	source.List = func() ([]string, error) { return watched, nil }
	source.Parse = func(files []reload.File, _ *T) (*T, error) {
		files = slices.Concat(files, pipes)
		return load(func(path string) ([]byte, error) {
			return files[slices.IndexFunc(files, func(file reload.File) bool { return file.Path == path })].Content, nil
		})
	}
	value, err := reload.Open(source)
	if err == nil && len(watched) > 0 {
		set.Watch(value)
	}
	return value, err
}
