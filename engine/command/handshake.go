package command

import "errors"

// StackExchange.Redis works out what kind of server it has reached by trying, in this order:
//
//	CONFIG GET replica-read-only   (slave-read-only, in older versions)
//	SENTINEL MASTERS               any answer makes the server a sentinel, which is sent no data
//	INFO replication, INFO server  redis_mode sets the kind; role:slave forbids writes
//	CLUSTER NODES                  any answer makes it a cluster, where keys must share a slot
//
// A node would answer all of these, so it has to refuse those that would mislead.
// Users can turn each of the commands off in the library, so either of the first two
// marks the connection. No Cluster client sends them before it reads the slot map.

// A Handshake records which of those commands a connection has sent.
type Handshake struct{ askedReadOnly, askedMasters bool }

// NoteSetting records a setting that CONFIG GET has asked for.
func (p *Handshake) NoteSetting(name []byte) {
	p.askedReadOnly = p.askedReadOnly || IsWord(name, "replica-read-only") || IsWord(name, "slave-read-only")
}

// CheckMasters records a SENTINEL MASTERS, and returns an error if it must be refused.
func (p *Handshake) CheckMasters() error {
	p.askedMasters = true
	if p.askedReadOnly {
		return errors.New("ERR this connection seems to be testing for the kind of server, which is not a sentinel alone; send SENTINEL MASTERS on a new one")
	}
	return nil
}

// CheckNodes returns an error if CLUSTER NODES must be refused.
func (p *Handshake) CheckNodes(cluster Cluster) error {
	if *p != (Handshake{}) && Mode(cluster) == "standalone" {
		return errors.New("ERR this connection seems to be testing for the kind of server, and one group needs no cluster mode; send CLUSTER NODES on a new one")
	}
	return nil
}
