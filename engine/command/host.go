package command

import (
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/script"
	"github.com/sluicedb/sluice/engine/subject"
)

// A Client describes a connection.
type Client struct {
	Profile
	ID      int64
	Address string
	Age     time.Duration
}

// RedisVersion is the version of Redis whose behaviour Sluice follows. Clients
// read it to choose which commands to send.
const RedisVersion = script.RedisVersion

// A Host is the running server, as commands see it.
type Host interface {
	// Info returns INFO's sections, but for the keyspace.
	Info() []InfoSection
	// Settings returns what CONFIG GET shows.
	Settings() []Field
	Users() *access.Users
	// Policies and Regions return nil if the node has none.
	Policies() *policy.Set
	Regions() Regions
	// EnvoyFiles returns the path and the content of each file of --envoy-config.
	EnvoyFiles() []Field
	Broker() Broker
	// SentinelName is the name under which Sentinel clients ask for the leader.
	SentinelName() string
	// Clients returns the open connections, oldest first.
	Clients() []Client
	// Kill closes another connection.
	Kill(id int64)
	// RequestSnapshot has a snapshot start soon, or says why there can be none.
	RequestSnapshot() error
}

// An InfoSection is a titled part of INFO's reply.
type InfoSection struct {
	Title  string
	Fields []Field
}

// A Field is a named fact about the server.
type Field struct{ Name, Value string }

// Regions are a node's links to the other regions.
type Regions = subject.Regions
