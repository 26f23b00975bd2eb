package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/region"
	"github.com/sluicedb/sluice/server/reload"
)

const regionPasswordVariable = "SLUICE_REGION_PASSWORD"

type regionFlags struct {
	Region             string `and:"regions" placeholder:"NAME" help:"This region's name."`
	Regions            string `and:"regions" placeholder:"eu=ADDR,us=ADDR" help:"The other regions' RESP addresses. Name a region again for each further node of its cluster."`
	RegionUser         string `placeholder:"NAME" help:"User to log in to the other regions as, if not the default user."`
	RegionPasswordFile string `placeholder:"FILE" help:"File with that user's password. Needed beyond loopback."`

	TLS clientTLSFlags `embed:"" prefix:"region-"`
}

// links returns nil if there are no other regions.
func (f *regionFlags) links(policies *policyfile.File, reloads *reload.Set, log *slog.Logger) (*region.Links, error) {
	if f.Region == "" {
		return nil, nil
	}
	source := reload.Source[region.Credentials]{
		Name:   "region credentials",
		Expiry: func(credentials *region.Credentials) time.Time { return certificateExpiry(credentials.TLS) },
	}
	credentials, err := watchCredentials(reloads, source, []string{f.RegionPasswordFile, f.TLS.Cert, f.TLS.Key, f.TLS.Authorities}, f.loadCredentials)
	if err != nil {
		return nil, err
	}
	config := region.Config{Regions: make(map[string][]string), Credentials: credentials.Current, Policies: policies.Policies, Log: log}
	entries, err := parseAddresses("--regions", f.Regions)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// The same list may be given to every region, so it may name this one.
		if entry.name == f.Region {
			continue
		}
		host, _, _ := net.SplitHostPort(entry.address)
		isLoopback := host == "localhost" || net.ParseIP(host).IsLoopback()
		if !isLoopback && credentials.Current().Password == "" {
			return nil, fmt.Errorf("the link to %s at %s goes beyond loopback, so it needs $%s or --region-password-file", entry.name, entry.address, regionPasswordVariable)
		}
		config.Regions[entry.name] = append(config.Regions[entry.name], entry.address)
	}
	if len(config.Regions) == 0 {
		return nil, errors.New("--regions names no other region")
	}
	return region.New(config), nil
}

func (f *regionFlags) loadCredentials(read fileReader) (*region.Credentials, error) {
	password, err := readPassword(regionPasswordVariable, f.RegionPasswordFile, read)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := f.TLS.config(read)
	return &region.Credentials{User: cmp.Or(f.RegionUser, access.DefaultUser), Password: password, TLS: tlsConfig}, err
}
