package node

import (
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
)

func clientKill(c *command.Context) error {
	if len(c.Args) == 3 {
		if count, _ := killClients(c, [][]byte{[]byte("addr"), c.Args[2], []byte("skipme"), []byte("no")}); count == 0 {
			return errors.New("ERR No such client")
		}
		c.Reply.OK()
		return nil
	}
	count, err := killClients(c, c.Args[2:])
	if err == nil {
		c.Reply.Int(count)
	}
	return err
}

func killClients(c *command.Context, filters [][]byte) (count int64, err error) {
	const maxFilters = 8
	if len(filters)%2 != 0 || len(filters) > 2*maxFilters {
		return 0, command.ErrSyntax
	}
	clients, spareSelf := c.Host.Clients(), true
	for filter := range slices.Chunk(filters, 2) {
		if command.IsWord(filter[0], "skipme") && (command.IsWord(filter[1], "yes") || command.IsWord(filter[1], "no")) {
			spareSelf = command.IsWord(filter[1], "yes")
			continue
		}
		matches, err := parseClientFilter(filter[0], filter[1])
		if err != nil {
			return 0, err
		}
		clients = slices.DeleteFunc(clients, func(client command.Client) bool { return !matches(client) })
	}
	for _, client := range clients {
		switch {
		case client.ID != c.Session.ID:
			c.Host.Kill(client.ID)
		case spareSelf:
			continue
		default:
			c.Session.Ended = true
		}
		count++
	}
	return count, nil
}

func parseClientFilter(name, value []byte) (matches func(command.Client) bool, _ error) {
	switch {
	case command.IsWord(name, "id"):
		id, err := command.ParseInt(value)
		if err != nil || id < 1 {
			return nil, errors.New("ERR client-id should be greater than 0")
		}
		return func(client command.Client) bool { return client.ID == id }, nil
	case command.IsWord(name, "addr"):
		return func(client command.Client) bool { return client.Address == string(value) }, nil
	case command.IsWord(name, "user"):
		return func(client command.Client) bool { return userNameOf(client) == string(value) }, nil
	case command.IsWord(name, "type"):
		return func(client command.Client) bool { return isOfType(client, value) }, checkClientType(value)
	}
	return nil, command.ErrSyntax
}
