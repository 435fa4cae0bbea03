package operating

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// An Identity is a self-signed certificate for the loopback addresses, which serves both ends of a connection.
type Identity struct {
	CertPEM, KeyPEM string
	// TLS presents the certificate and trusts only it. As a server's, it demands it of clients.
	TLS *tls.Config
}

// NewIdentity makes one that lasts a day.
func NewIdentity(t testing.TB) Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: testenv.Name("loopback")}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM(certPEM))
	return Identity{string(certPEM), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}}
}

// TLSFailures checks that each way of getting TLS wrong is named. The cluster's servers demand TLS and a certificate.
func TLSFailures(t *testing.T, h *harness.Harness) {
	good := h.Config.TLS
	for name, c := range map[string]struct {
		tls   *tls.Config
		cause string
	}{
		"Plain":               {nil, "may require TLS"},
		"UntrustedServer":     {&tls.Config{RootCAs: NewIdentity(t).TLS.RootCAs, Certificates: good.Certificates}, "certificate signed by unknown authority"},
		"VerifiedByDefault":   {&tls.Config{Certificates: good.Certificates}, "failed to verify certificate"},
		"WrongName":           {&tls.Config{RootCAs: good.RootCAs, Certificates: good.Certificates, ServerName: "other.invalid"}, "other.invalid"},
		"NoClientCertificate": {&tls.Config{RootCAs: good.RootCAs}, "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := h.For(t)
			h.Config.TLS = c.tls
			h.Faults.Allow("route", "heartbeat")
			ctx, p := h.Ctx, h.Producer(producer.Options{})
			require.ErrorContains(t, p.Ping(ctx), c.cause)
			_, err := p.Send(ctx, harness.Text("any", "x"))
			require.ErrorContains(t, err, c.cause)
			require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		})
	}
}
