package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	minSecretSize = 16
	// Whoever connects or listens in sees the public key and can test guesses against it.
	secretRounds = 200_000
)

var errOtherSecret = errors.New("the two nodes have no cluster secret in common")

// Secrets are a node's cluster secrets, of which it has two during a rotation.
// Two nodes can connect if they share one.
//
// Each secret yields a key pair. Both ends of a connection prove that they have the
// private key, so the cluster needs no certificate authority, and nothing expires.
// The caller offers its public keys as TLS application protocols, and the other end picks one.
type Secrets struct {
	// names are the public keys in hexadecimal, in the order of certificates.
	names        []string
	certificates []tls.Certificate
}

// NewSecrets derives the keys of at least one secret, which is slow on purpose.
func NewSecrets(secrets ...string) (*Secrets, error) {
	s := new(Secrets)
	for _, secret := range secrets {
		if len(secret) < minSecretSize {
			return nil, fmt.Errorf("the cluster secret needs at least %d characters; make one with: openssl rand -hex 32", minSecretSize)
		}
		seed, err := pbkdf2.Key(sha256.New, secret, []byte(magic), secretRounds, ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		key := ed25519.NewKeyFromSeed(seed)
		public := key.Public().(ed25519.PublicKey)
		template := &x509.Certificate{SerialNumber: big.NewInt(1)}
		certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
		if err != nil {
			return nil, err
		}
		s.names = append(s.names, hex.EncodeToString(public))
		s.certificates = append(s.certificates, tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key})
	}
	return s, nil
}

// config returns the settings of one connection, for either end. onMismatch is called if the other end has none of the secrets.
func (s *Secrets) config(onMismatch func()) *tls.Config {
	shared := -1
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			offered := slices.IndexFunc(s.names, func(name string) bool { return slices.Contains(hello.SupportedProtos, name) })
			if offered < 0 && len(hello.SupportedProtos) > 0 {
				// The handshake goes on, so that the caller sees a wrong key and can name the cause too.
				onMismatch()
			}
			return &s.certificates[max(0, offered)], nil
		},
		// There is no chain or host name to check: the key itself is checked below.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if shared = slices.Index(s.names, secretOf(state)); shared < 0 {
				onMismatch()
				return errOtherSecret
			}
			return nil
		},
		// A caller is asked for its certificate after it has checked the other end's.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &s.certificates[shared], nil },
	}
}

// secretOf returns the name of the secret whose key the other end of a connection has shown.
func secretOf(state tls.ConnectionState) string {
	public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return hex.EncodeToString(public)
}

// A gate puts connections inside TLS if the node has secrets, and logs the peers whose secrets differ.
type gate struct {
	// secrets is nil if the node has none.
	secrets func() *Secrets
	log     *slog.Logger

	mutex  sync.Mutex
	warned time.Time
}

func (g *gate) incoming(conn net.Conn) net.Conn {
	if g.secrets == nil {
		return conn
	}
	return tls.Server(conn, g.secrets().config(func() { g.warn(conn, errOtherSecret) }))
}

// outgoing needs a node that has secrets.
func (g *gate) outgoing(conn net.Conn) net.Conn {
	secrets := g.secrets()
	config := secrets.config(func() { g.warn(conn, errOtherSecret) })
	config.NextProtos = secrets.names
	return tls.Client(conn, config)
}

// tlsOpening starts every TLS handshake.
const tlsOpening = "\x16\x03"

var errUnexpectedTLS = errors.New("the other node has a cluster secret, and this one has none")

// explain logs a caller that could not say hello because only one of the two ends has a secret.
func (g *gate) explain(conn net.Conn, err error) {
	if record, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS && strings.HasPrefix(magic, string(record.RecordHeader[:])) {
		g.warn(conn, errors.New("this node has a cluster secret, and the other one has none"))
	} else if errors.Is(err, errUnexpectedTLS) {
		g.warn(conn, err)
	}
}

// warn keeps the log short, though peers try again many times a second.
func (g *gate) warn(conn net.Conn, cause error) {
	const interval = 5 * time.Second
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if time.Since(g.warned) > interval {
		g.warned = time.Now()
		g.log.Error("a peer has the wrong cluster secret, or this node has", "peer", conn.RemoteAddr(), "cause", cause)
	}
}
