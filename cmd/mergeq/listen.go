package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"mergeq/httpapi/access"
	"mergeq/httpapi/connlimit"
)

// connectionMemory is what clients can take by connecting and by sending headers.
const connectionMemory = 100 << 20

// exposure is the flags that say who can reach the server.
type exposure struct {
	Listen     string `env:"MERGEQ_LISTEN" default:"127.0.0.1:8080" help:"Address to listen on. Any but loopback needs tokens."`
	TokensFile string `env:"MERGEQ_TOKENS_FILE" placeholder:"FILE" help:"File of access tokens, one a line. MERGEQ_TOKENS holds more, separated by semicolons. SIGHUP reads the file again."`
	TLSCert    string `env:"MERGEQ_TLS_CERT" and:"tls" name:"tls-cert" placeholder:"FILE" help:"Certificate chain in PEM, to serve HTTPS."`
	TLSKey     string `env:"MERGEQ_TLS_KEY" and:"tls" name:"tls-key" placeholder:"FILE" help:"The certificate's private key in PEM."`
}

// A door is where the server listens.
type door struct {
	net.Listener
	url string
	// tokens are those of the start.
	tokens access.Tokens
	// certificate is what new TLS connections are shown.
	certificate atomic.Pointer[tls.Certificate]
}

func (e *exposure) listen(ctx context.Context) (*door, error) {
	tokens, err := e.tokens()
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx, e.Listen, len(tokens) == 0)
	if err != nil {
		return nil, err
	}
	limited := connlimit.NewListener(listener, connectionMemory, e.TLSCert != "")
	d := &door{Listener: limited, url: "http://" + listener.Addr().String(), tokens: tokens}
	if e.TLSCert == "" {
		return d, nil
	}
	if err := e.loadCertificate(d); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.Listener = tls.NewListener(d.Listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.Load(), nil },
		NextProtos:     []string{"h2", "http/1.1"},
	})
	d.url = "https://" + listener.Addr().String()
	return d, nil
}

// loadCertificate leaves the door as it was if the files are not a valid pair.
func (e *exposure) loadCertificate(d *door) error {
	certificate, err := tls.LoadX509KeyPair(e.TLSCert, e.TLSKey)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	d.certificate.Store(&certificate)
	return nil
}

// tokens has no flag for the secrets themselves, because other users can read a command line.
func (e *exposure) tokens() (tokens access.Tokens, err error) {
	if text := os.Getenv("MERGEQ_TOKENS"); text != "" {
		if tokens, err = access.Parse(strings.ReplaceAll(text, ";", "\n")); err != nil {
			return nil, fmt.Errorf("MERGEQ_TOKENS: %w", err)
		}
	}
	if e.TokensFile == "" {
		return tokens, nil
	}
	text, err := os.ReadFile(e.TokensFile)
	if err != nil {
		return nil, fmt.Errorf("--tokens-file: %w", err)
	}
	more, err := access.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.TokensFile, err)
	}
	return append(tokens, more...), nil
}

func listen(ctx context.Context, address string, loopbackOnly bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if loopbackOnly && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf(`%s would be open to anyone who can reach it: listen on 127.0.0.1, or protect the API with "mergeq token" and --tokens-file`, address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

func startProfiler(ctx context.Context, address string, opened *closers) error {
	if address == "" {
		return nil
	}
	listener, err := listen(ctx, address, true)
	if err != nil {
		return fmt.Errorf("--pprof: %w", err)
	}
	// The command line is left out, since it may hold a password.
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	*opened = append(*opened, server)
	go server.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	return nil
}
