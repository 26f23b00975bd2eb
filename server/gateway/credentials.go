// Package gateway holds what the HTTP and gRPC front ends share: checking
// credentials, building commands, and reading their replies.
package gateway

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/sluicedb/sluice/engine/access"
)

// Authenticate returns the user of an Authorization field, or nil. The field is
// Basic, or Bearer with the default user's password. A node with no password
// lets everyone in.
func Authenticate(users *access.Users, authorization string) *access.User {
	if guest := users.Guest(); guest != nil {
		return guest
	}
	const usualSize = 128 // stays on the stack
	scheme, credentials, _ := strings.Cut(authorization, " ")
	credentials = strings.TrimLeft(credentials, " ")
	switch {
	case strings.EqualFold(scheme, "Bearer"):
		return users.Authenticate([]byte(access.DefaultUser), []byte(credentials))
	case strings.EqualFold(scheme, "Basic"):
		pair, err := base64.StdEncoding.AppendDecode(make([]byte, 0, usualSize), []byte(credentials))
		name, password, found := bytes.Cut(pair, []byte(":"))
		if err != nil || !found {
			return nil
		}
		if len(name) == 0 {
			name = []byte(access.DefaultUser)
		}
		return users.Authenticate(name, password)
	}
	return nil
}
