package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server/reload"
)

// serverTLS is one version of a node's TLS files.
type serverTLS struct {
	config *tls.Config
	// clientAuthorities are those in config.
	clientAuthorities access.Authorities
}

// tlsConfig returns nil if TLS is not asked for. Each handshake uses the files as they then stand.
// clientAuthorities is for server.Config.
func (f *accessFlags) tlsConfig(reloads *reload.Set) (_ *tls.Config, clientAuthorities func() access.Authorities, _ error) {
	if f.TLSCert == "" {
		if f.TLSClientCA != "" {
			return nil, nil, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
		}
		return nil, nil, nil
	}
	source := reload.Source[serverTLS]{Name: "certificates", Expiry: func(s *serverTLS) time.Time { return certificateExpiry(s.config) }}
	files, err := watchCredentials(reloads, source, []string{f.TLSCert, f.TLSKey, f.TLSClientCA}, f.loadTLS)
	if err != nil {
		return nil, nil, err
	}
	if f.TLSClientCA != "" {
		clientAuthorities = func() access.Authorities { return files.Current().clientAuthorities }
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return files.Current().config, nil },
	}, clientAuthorities, nil
}

func (f *accessFlags) loadTLS(read fileReader) (*serverTLS, error) {
	certificate, err := readCertificate(f.TLSCert, f.TLSKey, read)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", f.TLSCert, f.TLSKey, err)
	}
	loaded := &serverTLS{config: &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}}
	if f.TLSClientCA == "" {
		return loaded, nil
	}
	loaded.config.ClientAuth = tls.RequireAndVerifyClientCert
	if loaded.config.ClientCAs, err = readAuthorities(f.TLSClientCA, read); err != nil {
		return nil, err
	}
	text, err := read(f.TLSClientCA)
	loaded.clientAuthorities = access.ParseAuthorities(text)
	return loaded, err
}

// certificateExpiry returns when the certificate that config shows expires, or the zero time if it shows none.
func certificateExpiry(config *tls.Config) time.Time {
	if config == nil || len(config.Certificates) == 0 {
		return time.Time{}
	}
	return config.Certificates[0].Leaf.NotAfter
}

func readCertificate(chainFile, keyFile string, read fileReader) (tls.Certificate, error) {
	chain, chainErr := read(chainFile)
	key, keyErr := read(keyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

func readAuthorities(file string, read fileReader) (*x509.CertPool, error) {
	content, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authorities: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}

// clientTLSFlags configure TLS for connecting to a server. Their names differ from those of a
// node's own TLS flags, because flags of one name would read the same environment variable.
type clientTLSFlags struct {
	Enabled     bool   `name:"tls" help:"Use TLS. The other TLS flags imply this."`
	Authorities string `name:"tls-ca" placeholder:"FILE" help:"PEM authorities to trust, in place of the system's."`
	Cert        string `name:"tls-client-cert" and:"client-cert" placeholder:"FILE" help:"PEM certificate to show to the server."`
	Key         string `name:"tls-client-key" and:"client-cert" placeholder:"FILE" help:"PEM private key of that certificate."`
}

// config returns nil if TLS is not asked for.
func (f clientTLSFlags) config(read fileReader) (config *tls.Config, err error) {
	if f == (clientTLSFlags{}) {
		return nil, nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" {
		certificate, err := readCertificate(f.Cert, f.Key, read)
		if err != nil {
			return nil, fmt.Errorf("the client certificate %s with the key %s: %w", f.Cert, f.Key, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if f.Authorities != "" {
		config.RootCAs, err = readAuthorities(f.Authorities, read)
	}
	return config, err
}
