// Package testcert gives tests a certificate for the loopback address.
package testcert

import (
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
)

// New returns the configuration of a server at 127.0.0.1, and that of a client that trusts it.
func New() (server, client *tls.Config) {
	web := httptest.NewTLSServer(nil) // only to borrow its certificate
	defer web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	return &tls.Config{Certificates: web.TLS.Certificates}, &tls.Config{RootCAs: roots}
}
