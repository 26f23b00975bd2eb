package command

import (
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/access"
)

// A Session is what a connection's commands remember between them.
type Session struct {
	ID int64
	// Host is the client's address without its port, or "" if the session has no connection.
	Host string
	Profile
	// Ended is set once the connection should run nothing more.
	Ended bool
	// WantsFarewell is set if the client is to be told when all that it has run is answered.
	WantsFarewell bool
	// Subscriber is nil unless the session is that of a client's connection.
	Subscriber Subscriber

	subscriptions subscriptions

	transaction *transaction
	watches     []Watch
	// watchToken is that of the next watch, or 0 before the first.
	watchToken uint64
	Backup     BackupProgress
	// IsPart is set while the session runs one group's part of a spread call.
	IsPart bool
	// size is the memory of the transaction and the watches.
	size int
	// RefusedCaching is set by CLIENT CACHING, and makes the next command or transaction fail.
	RefusedCaching bool
	Handshake      Handshake

	published atomic.Pointer[Profile]
}

// A Profile is the part of a session that CLIENT LIST shows, and that goes with a call to another node.
type Profile struct {
	// User is nil until the client has authenticated.
	User  *access.User
	DB    int
	RESP3 bool
	// Typed has decisions written for AppendDecisions, and not in RESP.
	Typed bool
	// Subscribed is set while the session has subscriptions.
	Subscribed bool

	Name, Library, LibraryVersion string
}

// Start begins a session, or begins it anew. user is nil if the client must authenticate.
func (s *Session) Start(user *access.User) {
	s.Profile, s.RefusedCaching = Profile{User: user}, false
	s.PublishProfile()
}

// Assume sets the profile of a session that belongs to no connection, such as a front end's.
func (s *Session) Assume(profile Profile) {
	if s.Profile != profile || s.published.Load() == nil {
		s.Profile = profile
		s.PublishProfile()
	}
}

// SetUser changes who the session runs as.
func (s *Session) SetUser(user *access.User) {
	s.User = user
	s.PublishProfile()
}

// Select chooses a database.
func (s *Session) Select(db int) {
	s.DB = db
	s.PublishProfile()
}

// Size returns the memory that the session holds.
func (s *Session) Size() int { return s.size + s.subscriptions.size }

// Published returns the session's profile. Any goroutine may call it.
func (s *Session) Published() Profile { return *s.published.Load() }

// PublishProfile shows the profile to other goroutines. It must follow each change to the profile.
func (s *Session) PublishProfile() {
	profile := s.Profile
	s.published.Store(&profile)
}
