package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/sluicedb/sluice/server/envoy/descriptor"
)

type envoyCommand struct {
	Check envoyCheckCommand `cmd:"" help:"Check a folder of envoyproxy/ratelimit's files, and show how it is read."`
}

type envoyCheckCommand struct {
	Dir string `arg:"" help:"The folder that --envoy-config would name."`
}

func (c *envoyCheckCommand) Run() error {
	folder, err := descriptor.Open(c.Dir, slog.Default())
	if err != nil {
		return err
	}
	for _, listed := range folder.Current().List() {
		limit := listed.Limit
		fmt.Printf("%s: %s%s%s%s%s%s%s\n", listed.Path, cmp.Or(string(limit.Rule), "unlimited"),
			when(listed.Shared, "; shared"), when(limit.Shadow, "; shadow"), when(limit.Quota, "; quota"), when(limit.CountDenied, "; counts denied"),
			when(limit.Stated.GetName() != "", "; named "+limit.Stated.GetName()),
			when(limit.Replaces != nil, "; replaces "+strings.Join(limit.Replaces, ", ")))
	}
	_, err = fmt.Printf("OK, digest %s\n", folder.Status().Digest)
	return err
}
