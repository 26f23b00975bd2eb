package main

import (
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/sluicedb/sluice/engine/access"
)

// passwordVariable has no flag, because other users can see a command line.
const passwordVariable = "SLUICE_PASSWORD"

type accessFlags struct {
	PasswordFile         string `placeholder:"FILE" help:"File with the password of the default user, who is an admin."`
	UsersFile            string `placeholder:"FILE" help:"YAML file of named users, each an admin or an app."`
	AllowUnauthenticated bool   `help:"Listen beyond loopback with no password. Anyone who can connect can then reset any limit."`
	TLSCert              string `and:"tls" placeholder:"FILE" help:"PEM certificate chain. With it, clients must use TLS."`
	TLSKey               string `and:"tls" placeholder:"FILE" help:"PEM private key of the certificate."`
	TLSClientCA          string `placeholder:"FILE" help:"PEM authorities. With them, clients must show a certificate that one has signed."`
}

func (f *accessFlags) users() (users access.Users, err error) {
	password, err := readPassword(passwordVariable, f.PasswordFile)
	if err != nil {
		return users, err
	}
	if password != "" {
		users.Add(access.User{Name: access.DefaultUser, Admin: true}, password)
	}
	if f.UsersFile != "" {
		content, err := os.ReadFile(f.UsersFile)
		if err == nil {
			err = users.AddFile(content, os.Getenv)
		}
		if err != nil {
			return users, fmt.Errorf("--users-file %s: %w", f.UsersFile, err)
		}
	}
	return users, nil
}

// readPassword returns the password in a variable or a file, or "" if neither is given.
func readPassword(variable, file string) (string, error) {
	source := "$" + variable
	password, given := os.LookupEnv(variable)
	if file != "" {
		if given {
			return "", fmt.Errorf("give the password in %s or in %s, not both", source, file)
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("read the password: %w", err)
		}
		source, given = file, true
		password = strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	}
	// An empty secret is a mistake, and must not be taken to mean "no password".
	if given && (password == "" || len(password) > access.MaxPasswordSize || strings.ContainsAny(password, "\r\n\x00")) {
		return "", fmt.Errorf("%s must hold a password of 1 to %d bytes, as one line of UTF-8", source, access.MaxPasswordSize)
	}
	return password, nil
}

// listen refuses to open a node with no password to other machines.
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
