package main

import (
	"os"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/transfer"
)

// connectFlags say how to reach a node.
type connectFlags struct {
	Address      string `default:"127.0.0.1:6379" placeholder:"ADDR" help:"RESP address of the node (default: ${default})."`
	User         string `placeholder:"NAME" help:"An admin to log in as, if not the default user."`
	PasswordFile string `placeholder:"FILE" help:"File with the password, which may come from $SLUICE_PASSWORD instead."`

	TLS clientTLSFlags `embed:""`
}

// connect returns a client with one connection, which retries nothing. The caller closes it.
func (f *connectFlags) connect() (client rueidis.Client, err error) {
	option := rueidis.ClientOption{Username: f.User}
	if option.Password, err = readPassword(passwordVariable, f.PasswordFile, os.ReadFile); err != nil {
		return nil, err
	}
	if option.TLSConfig, err = f.TLS.config(os.ReadFile); err != nil {
		return nil, err
	}
	return transfer.Dial(f.Address, option)
}
