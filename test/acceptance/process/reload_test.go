package process

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// hangUp sends SIGHUP, and waits for a line of the log.
func (s *server) hangUp(t *testing.T, line string) {
	t.Helper()
	require.NoError(t, s.Signal(syscall.SIGHUP))
	s.awaitLog(t, line)
}

func overwrite(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestHangupWithNothingToReload(t *testing.T) {
	s := serve(t, nil)
	s.hangUp(t, "nothing to reload")
	s.call(t, 200, get, "/v1/tables", "")
}

func TestHangupDoesNotRefillARate(t *testing.T) {
	token := strings.Repeat("a", 40)
	s := serve(t, nil, "--tokens-file", write(t, "tokens", token+" read rate=1/h\n"))
	s.call(t, 200, get, "/v1/tables", "", "Authorization", "Bearer "+token)
	s.hangUp(t, "reloaded the tokens")
	s.call(t, 429, get, "/v1/tables", "", "Authorization", "Bearer "+token)
}

func TestHangupReloadsTokens(t *testing.T) {
	first, second := strings.Repeat("a", 40), strings.Repeat("b", 40)
	path := write(t, "tokens", first+" admin\n")
	s := serve(t, nil, "--tokens-file", path)
	s.call(t, 201, put, "/v1/tables/t", apptest.Counter, "Authorization", "Bearer "+first)
	tail, err := s.Open(t.Context(), get, "/v1/tables/t/records?follow", "", "Authorization", "Bearer "+first)
	require.NoError(t, err)
	defer tail.Body.Close()

	onlySecondWorks := func() {
		s.call(t, 401, get, "/v1/tables", "")
		s.call(t, 401, get, "/v1/tables", "", "Authorization", "Bearer "+first)
		s.call(t, 200, get, "/v1/tables", "", "Authorization", "Bearer "+second)
	}
	overwrite(t, path, second+" admin\n")
	s.hangUp(t, "reloaded the tokens")
	onlySecondWorks()

	s.call(t, 202, post, "/v1/tables/t/writes", `{"k":"private"}`, "Authorization", "Bearer "+second)
	seen, err := io.ReadAll(tail.Body)
	require.Error(t, err, "the tail of a withdrawn token breaks off")
	assert.Contains(t, string(seen), "unauthorized")
	assert.NotContains(t, string(seen), "private")

	for text, reason := range map[string]string{"": "there is no token", first + " admin\nshort admin\n": "line 2"} {
		overwrite(t, path, text)
		s.hangUp(t, "keeping the old tokens.*"+reason)
		onlySecondWorks()
	}
	require.NoError(t, os.Remove(path))
	s.hangUp(t, "keeping the old tokens.*no such file")
	onlySecondWorks()
}

// selfSigned returns a new certificate for loopback and its key in PEM, and a client that trusts no other.
func selfSigned(t *testing.T) (certificate, key string, client *http.Client) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER}))
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))

	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(certificate)))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true, ForceAttemptHTTP2: true}
	return certificate, key, &http.Client{Transport: transport}
}

func TestHangupReloadsTheCertificate(t *testing.T) {
	oldCertificate, oldKey, trustsOld := selfSigned(t)
	newCertificate, newKey, trustsNew := selfSigned(t)
	certificatePath, keyPath := write(t, "tls.crt", oldCertificate), write(t, "tls.key", oldKey)
	s := serve(t, nil, "--tls-cert", certificatePath, "--tls-key", keyPath)

	overwrite(t, certificatePath, newCertificate)
	s.hangUp(t, "keeping the old certificate.*does not match")
	s.HTTP = trustsOld
	s.call(t, 200, get, "/healthz", "")

	overwrite(t, keyPath, newKey)
	s.hangUp(t, "reloaded the certificate")
	s.HTTP = trustsNew
	s.call(t, 200, get, "/healthz", "")
}
