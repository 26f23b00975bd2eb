package access

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// Authorities are the certificate authorities whose clients may connect. They are known by their
// public keys, so an authority stays the same when its own certificate is renewed.
type Authorities map[string]bool

// ParseAuthorities reads PEM text. Like x509.CertPool, it skips whatever is not a certificate.
func ParseAuthorities(text []byte) Authorities {
	authorities := make(Authorities)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			authorities[string(certificate.RawSubjectPublicKeyInfo)] = true
		}
	}
	return authorities
}

// Trust reports whether one of the authorities is in a chain that a TLS handshake has verified. The
// handshake may have used other authorities, so this tells whether its connection may go on.
func (a Authorities) Trust(verified [][]*x509.Certificate) bool {
	isAuthority := func(certificate *x509.Certificate) bool { return a[string(certificate.RawSubjectPublicKeyInfo)] }
	return slices.ContainsFunc(verified, func(chain []*x509.Certificate) bool { return slices.ContainsFunc(chain, isAuthority) })
}
