package command

import (
	"errors"
	"slices"
)

func clientKill(c *Context) error {
	if len(c.args) == 3 {
		if count, _ := c.killClients([][]byte{[]byte("addr"), c.args[2], []byte("skipme"), []byte("no")}); count == 0 {
			return errors.New("ERR No such client")
		}
		c.Reply.OK()
		return nil
	}
	count, err := c.killClients(c.args[2:])
	if err == nil {
		c.Reply.Int(count)
	}
	return err
}

func (c *Context) killClients(filters [][]byte) (count int64, err error) {
	const maxFilters = 8
	if len(filters)%2 != 0 || len(filters) > 2*maxFilters {
		return 0, errSyntax
	}
	clients, spareSelf := c.Host.Clients(), true
	for filter := range slices.Chunk(filters, 2) {
		if is(filter[0], "skipme") && (is(filter[1], "yes") || is(filter[1], "no")) {
			spareSelf = is(filter[1], "yes")
			continue
		}
		matches, err := parseClientFilter(filter[0], filter[1])
		if err != nil {
			return 0, err
		}
		clients = slices.DeleteFunc(clients, func(client Client) bool { return !matches(client) })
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

func parseClientFilter(name, value []byte) (matches func(Client) bool, _ error) {
	switch {
	case is(name, "id"):
		id, err := parseInt(value)
		if err != nil || id < 1 {
			return nil, errors.New("ERR client-id should be greater than 0")
		}
		return func(client Client) bool { return client.ID == id }, nil
	case is(name, "addr"):
		return func(client Client) bool { return client.Address == string(value) }, nil
	case is(name, "user"):
		return func(client Client) bool { return client.userName() == string(value) }, nil
	case is(name, "type"):
		return func(client Client) bool { return client.isOfType(value) }, checkClientType(value)
	}
	return nil, errSyntax
}
