// Package access knows who may use a node, and for what.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
)

// DefaultUser is the user of a client that gives only a password.
const DefaultUser = "default"

// MaxPasswordSize leaves room for a password in a request that comes before AUTH.
const MaxPasswordSize = 1024

// A User is a client that has authenticated, or that did not need to.
type User struct {
	Name string
	Role Role
	// Scope is nil if the user may use all keys and policies.
	Scope *Scope
	// password is the digest of the password that the client gave, if it gave one. Digests all have the
	// same length, and so can be compared in constant time.
	password [sha256.Size]byte
}

// IsRestricted reports whether the user may do less than an App that has all keys and policies.
func (u *User) IsRestricted() bool { return u.Role > Admin || u.Scope != nil }

// As returns the user with another role, and the same name and scope.
func (u *User) As(role Role) *User {
	if u.Role == role {
		return u
	}
	return &User{u.Name, role, u.Scope, u.password}
}

// Users are a node's accounts. With none, everyone is the default user and an
// admin. Once filled, it is safe for concurrent use.
type Users struct {
	// byName has an account's user once for each of its passwords.
	byName map[string][]*User
	logins []login
}

// A login is a user with the digest of its name.
type login struct {
	user *User
	name [sha256.Size]byte
}

var anyone = &User{Name: DefaultUser, Role: Admin}

// Add makes an account that any of the passwords opens. It reports false if the name is taken.
func (u *Users) Add(user User, passwords ...string) bool {
	if u.byName[user.Name] != nil {
		return false
	}
	if u.byName == nil {
		u.byName = make(map[string][]*User)
	}
	for _, password := range passwords {
		user.password = sha256.Sum256([]byte(password))
		added := login{new(user), sha256.Sum256([]byte(user.Name))}
		u.logins = append(u.logins, added)
		u.byName[user.Name] = append(u.byName[user.Name], added.user)
	}
	return true
}

// Renew takes a user that has logged in under any version of the accounts, and returns it with its rights
// in this version. It returns nil if the user is gone, or no longer has the password that it logged in with.
func (u *Users) Renew(old *User) *User {
	if old.Name == DefaultUser && u.Guest() != nil {
		return anyone
	}
	for _, user := range u.byName[old.Name] {
		if user.password == old.password {
			return user
		}
	}
	return nil
}

// Guest returns the user of a client that has not authenticated, or nil if it must.
func (u *Users) Guest() *User {
	if len(u.logins) == 0 {
		return anyone
	}
	return nil
}

// Authenticate returns the user with this name and password, or nil. The time that it takes reveals
// nothing about either.
func (u *Users) Authenticate(name, password []byte) *User {
	if string(name) == DefaultUser && u.Guest() != nil {
		return anyone
	}
	nameDigest, passwordDigest := sha256.Sum256(name), sha256.Sum256(password)
	var found *User
	for i := range u.logins {
		login := &u.logins[i]
		if subtle.ConstantTimeCompare(nameDigest[:], login.name[:])&subtle.ConstantTimeCompare(passwordDigest[:], login.user.password[:]) == 1 {
			found = login.user
		}
	}
	return found
}
