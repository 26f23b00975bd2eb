package main

import (
	"fmt"
	"net"
	"os"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server/reload"
)

// passwordVariable holds the password. There is no flag for it, because other users can see a
// command line.
const passwordVariable = "SLUICE_PASSWORD"

type accessFlags struct {
	PasswordFile         string `placeholder:"FILE" help:"File with the password of the default user, who is an admin."`
	UsersFile            string `placeholder:"FILE" help:"YAML file of named users, each with a role and perhaps its own keys and policies."`
	AllowUnauthenticated bool   `help:"Listen beyond loopback with no password. Anyone who can connect can then reset any limit."`
	TLSCert              string `and:"tls" placeholder:"FILE" help:"PEM certificate chain. With it, clients must use TLS."`
	TLSKey               string `and:"tls" placeholder:"FILE" help:"PEM private key of the certificate."`
	TLSClientCA          string `placeholder:"FILE" help:"PEM authorities. With them, clients must show a certificate that one has signed."`
}

func (f *accessFlags) users(reloads *reload.Set) (*reload.Value[access.Users], error) {
	return watchCredentials(reloads, reload.Source[access.Users]{Name: "users"}, []string{f.PasswordFile, f.UsersFile}, f.loadUsers)
}

func (f *accessFlags) loadUsers(read fileReader) (*access.Users, error) {
	users := new(access.Users)
	passwords, err := readPasswords(passwordVariable, f.PasswordFile, read)
	if err != nil {
		return nil, err
	}
	if len(passwords) > 0 {
		users.Add(access.User{Name: access.DefaultUser, Role: access.Admin}, passwords...)
	}
	if f.UsersFile != "" {
		content, err := read(f.UsersFile)
		if err == nil {
			err = users.AddFile(content, os.Getenv)
		}
		if err != nil {
			return nil, fmt.Errorf("--users-file %s: %w", f.UsersFile, err)
		}
	}
	return users, nil
}

// listen opens the port that a flag names. It refuses one that other machines can reach if the node
// has no password.
func (f *accessFlags) listen(flag, address string, users *access.Users) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s takes HOST:PORT: %w", flag, err)
	}
	if !resolved.IP.IsLoopback() && users.Guest() != nil && !f.AllowUnauthenticated {
		return nil, fmt.Errorf("other machines can reach %q and there is no password: set $%s, --password-file or --users-file, or accept the risk with --allow-unauthenticated",
			address, passwordVariable)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w (choose another address with %s)", err, flag)
	}
	return listener, nil
}
