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

// A typeProbe is what a connection has sent of that handshake.
type typeProbe struct{ askedReadOnly, askedMasters bool }

func (p *typeProbe) noteSetting(name []byte) {
	p.askedReadOnly = p.askedReadOnly || is(name, "replica-read-only") || is(name, "slave-read-only")
}

// checkMasters comes before the answer to SENTINEL MASTERS.
func (p *typeProbe) checkMasters() error {
	if p.askedMasters = true; p.askedReadOnly {
		return errors.New("ERR this connection seems to be testing for the kind of server, which is not a sentinel alone; send SENTINEL MASTERS on a new one")
	}
	return nil
}

// checkNodes comes before the answer to CLUSTER NODES.
func (p *typeProbe) checkNodes(cluster Cluster) error {
	if *p != (typeProbe{}) && Mode(cluster) == "standalone" {
		return errors.New("ERR this connection seems to be testing for the kind of server, and one group needs no cluster mode; send CLUSTER NODES on a new one")
	}
	return nil
}
