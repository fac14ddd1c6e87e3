package mysql_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A certificate is in the files path.pem and path.key.
type certificate struct {
	*x509.Certificate
	key  *ecdsa.PrivateKey
	path string
}

// newCertificate makes one for 127.0.0.1, or an authority's if there is no issuer.
func newCertificate(t *testing.T, name string, issuer *certificate) *certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	c := &certificate{key: key, path: filepath.Join(t.TempDir(), name), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true, IsCA: issuer == nil,
	}}
	if issuer == nil {
		issuer = c
	}
	signed, err := x509.CreateCertificate(rand.Reader, c.Certificate, issuer.Certificate, key.Public(), issuer.key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(c.path+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	require.NoError(t, os.WriteFile(c.path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return c
}

// transport connects, and returns "encrypted", "plain" or the error.
func transport(t *testing.T, url string) string {
	session, err := openEngine(t, url).Connect(t.Context())
	if err != nil {
		return err.Error()
	}
	defer session.Release()
	var name, cipher string
	require.NoError(t, session.QueryRowContext(t.Context(), "SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher))
	if cipher == "" {
		return "plain"
	}
	return "encrypted"
}

func TestTLSAndSockets(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		authority, stranger := newCertificate(t, "authority", nil), newCertificate(t, "stranger", nil)
		own, client := newCertificate(t, "server", authority), newCertificate(t, "client", authority)
		server := testenv.PrivateMySQL(t, flavor, harness.MySQLOptions{
			Flags: []string{"--ssl-ca=" + authority.path + ".pem", "--ssl-cert=" + own.path + ".pem", "--ssl-key=" + own.path + ".key"},
		})
		byAddress := server.URL(server.Addr)
		byName := strings.Replace(byAddress, "127.0.0.1", "localhost", 1)
		admin := &site{T: t, url: byAddress, app: testenv.ConnectMySQL(t, byAddress)}
		certified, user := admin.newUser("SELECT")
		admin.exec("ALTER USER " + user + " REQUIRE X509")
		trusted := "?ssl-ca=" + authority.path + ".pem"

		for _, c := range []struct{ url, want string }{
			{byAddress, "encrypted"},
			{byAddress + "?ssl-mode=DISABLED", "plain"},
			{byAddress + "?ssl-mode=required", "encrypted"},
			{byName + trusted, "encrypted"},
			{byName + "?ssl-ca=" + stranger.path + ".pem", "unknown authority"},
			{byAddress + trusted + "&ssl-mode=VERIFY_IDENTITY", "encrypted"},
			{byName + trusted + "&ssl-mode=VERIFY_IDENTITY", "wanted to match localhost"},
			{byAddress + "?ssl-mode=VERIFY_IDENTITY", "failed to verify certificate"},
			{certified + trusted, "Access denied"},
			{certified + trusted + "&ssl-cert=" + client.path + ".pem&ssl-key=" + client.path + ".key", "encrypted"},
			{server.URL("localhost") + "?socket=" + server.Socket(), "plain"},
		} {
			assert.Contains(t, transport(t, c.url), c.want, c.url)
		}

		server.Crash()
		server.Options.Flags = map[harness.Flavor][]string{harness.FlavorMySQL: {"--tls-version="}, harness.FlavorMariaDB: {"--skip-ssl"}}[flavor]
		require.NoError(t, server.Start(t.Context()))
		assert.Equal(t, "plain", transport(t, byAddress))
		assert.Contains(t, transport(t, byAddress+"?ssl-mode=REQUIRED"), "does not support TLS")
	})
}
