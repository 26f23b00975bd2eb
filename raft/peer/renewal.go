package peer

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"time"
)

// A connection must end when the secret that opened it is removed, because that secret may have leaked.
// But closing all connections at each rotation would fail calls and start elections. So a node that
// gets a new secret renews the connections that it has opened: it calls the same peer under the new
// secret, and names the old connection. Someone who has only the old secret cannot do that.

const (
	// renewal is the purpose of a connection that only renews another.
	renewal Purpose = "renewal"

	renewalInterval = 250 * time.Millisecond
	// A connection outlives its secret by renewalGrace, in case the new secret has only just arrived.
	renewalGrace = 2 * time.Second
)

// A credential says why the other end of a connection is trusted.
type credential struct {
	// id is known only to the two ends of the connection.
	id string
	// secret is the name of the secret that the other end has last proved to have.
	secret string
	// address is the one that was dialled, or "" if the other end opened the connection.
	address string
	// revokedAt is when the secret was found to be removed, or zero.
	revokedAt time.Time
}

// credentialOf returns that of a connection whose handshake is done. It is empty if there is no secret.
func credentialOf(conn net.Conn, address string) credential {
	secured, isSecured := conn.(*tls.Conn)
	if !isSecured {
		return credential{}
	}
	state := secured.ConnectionState()
	id, _ := state.ExportKeyingMaterial("EXPORTER-sluice-peer-renewal", nil, 32) // this cannot fail in TLS 1.3
	return credential{id: hex.EncodeToString(id), secret: secretOf(state), address: address}
}

// noteCredential starts to hold a connection to its secret.
func (n *Network) noteCredential(conn trackedConn, held credential) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if _, isOpen := n.conns[conn.Conn]; isOpen {
		n.conns[conn.Conn] = held
	}
}

// renew notes that the other end of the connection with this ID has a secret.
func (n *Network) renew(id, secret string) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for conn, held := range n.conns {
		if id != "" && held.id == id {
			n.conns[conn] = credential{id: id, secret: secret, address: held.address}
			return nil
		}
	}
	return errors.New("there is no such connection")
}

// followSecrets renews and closes connections as the secrets change, until the network is closed.
func (n *Network) followSecrets() {
	for range time.Tick(renewalInterval) {
		outdated, isClosed := n.checkCredentials(n.gate.secrets())
		if isClosed {
			return
		}
		// A peer that lacks the new secret, or is down, is asked only once in a round.
		unready := make(map[string]bool)
		for _, held := range outdated {
			if !unready[held.address] {
				unready[held.address] = !n.requestRenewal(held)
			}
		}
	}
}

// checkCredentials closes the connections whose secret has been removed. It returns the credentials of
// the others that this node has opened, if they are not under its newest secret.
func (n *Network) checkCredentials(secrets *Secrets) (outdated []credential, isClosed bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for conn, held := range n.conns {
		switch {
		case held.id == "" || slices.Contains(secrets.names, held.secret):
			held.revokedAt = time.Time{}
		case held.revokedAt.IsZero():
			held.revokedAt = time.Now()
		case time.Since(held.revokedAt) > renewalGrace:
			n.log.Info("closing a connection whose cluster secret was removed", "peer", conn.RemoteAddr())
			_ = conn.Close()
			delete(n.conns, conn)
			continue
		}
		n.conns[conn] = held
		if held.address != "" && held.secret != secrets.names[0] {
			outdated = append(outdated, held)
		}
	}
	return outdated, n.closed
}

// requestRenewal reports whether the peer is worth asking about its other connections too.
func (n *Network) requestRenewal(held credential) (isReady bool) {
	conn, err := n.Dial(context.Background(), held.address, Hello{Purpose: renewal, Renews: held.id})
	if err != nil {
		_, hasAnswered := errors.AsType[RefusalError](err)
		return hasAnswered
	}
	defer func() { _ = conn.Close() }()
	secret := credentialOf(conn, held.address).secret
	_ = n.renew(held.id, secret) // the connection may have been closed meanwhile
	return secret != held.secret
}
