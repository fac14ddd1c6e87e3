package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"mergeq/httpapi"
	"mergeq/httpapi/access"
	"mergeq/httpapi/connlimit"
)

// connectionMemory is how much memory all clients together can take by connecting and by sending headers.
const connectionMemory = 100 << 20

// listenFlags say who can reach the server.
type listenFlags struct {
	Listen     string `env:"MERGEQ_LISTEN" default:"127.0.0.1:8080" help:"Address to listen on. Any but loopback needs tokens."`
	TokensFile string `env:"MERGEQ_TOKENS_FILE" placeholder:"FILE" help:"File of access tokens, one a line. MERGEQ_TOKENS holds more, separated by semicolons. SIGHUP reads the file again."`
	TLSCert    string `env:"MERGEQ_TLS_CERT" and:"tls" name:"tls-cert" placeholder:"FILE" help:"Certificate chain in PEM, to serve HTTPS."`
	TLSKey     string `env:"MERGEQ_TLS_KEY" and:"tls" name:"tls-key" placeholder:"FILE" help:"The certificate's private key in PEM."`

	CORSOrigins []string `env:"MERGEQ_CORS_ORIGIN" name:"cors-origin" placeholder:"ORIGIN" help:"Let pages of this origin, such as https://app.example.com, call the API. Repeat it, or separate origins by commas."`
}

// An endpoint is the open socket of the API, with its TLS.
type endpoint struct {
	listener net.Listener
	url      string
	// certificate is what new TLS connections are shown. A reload replaces it.
	certificate atomic.Pointer[tls.Certificate]
}

// listen opens the endpoint. Unless tokens protect the API, its address must be loopback.
func (f *listenFlags) listen(ctx context.Context, tokens access.Tokens) (*endpoint, error) {
	loopbackOnly := len(tokens) == 0
	socket, err := listenTCP(ctx, f.Listen, loopbackOnly)
	if err != nil {
		return nil, err
	}
	useTLS := f.TLSCert != ""
	limited := connlimit.NewListener(socket, connectionMemory, useTLS)
	if !useTLS {
		return &endpoint{listener: limited, url: "http://" + socket.Addr().String()}, nil
	}

	e := &endpoint{url: "https://" + socket.Addr().String()}
	if err := f.loadCertificate(e); err != nil {
		return nil, errors.Join(err, limited.Close())
	}
	e.listener = tls.NewListener(limited, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return e.certificate.Load(), nil },
		NextProtos:     []string{"h2", "http/1.1"},
	})
	return e, nil
}

func listenTCP(ctx context.Context, address string, loopbackOnly bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if loopbackOnly && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf(`%s would be open to anyone who can reach it: `+
			`listen on 127.0.0.1, or protect the API with "mergeq token" and --tokens-file`, address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// loadCertificate leaves the endpoint as it was if the files are not a valid pair.
func (f *listenFlags) loadCertificate(e *endpoint) error {
	certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	e.certificate.Store(&certificate)
	return nil
}

// readTokens returns those of MERGEQ_TOKENS and of --tokens-file.
// There is no flag for the secrets themselves, because other users can read a command line.
func (f *listenFlags) readTokens() (access.Tokens, error) {
	var tokens access.Tokens
	if text := os.Getenv("MERGEQ_TOKENS"); text != "" {
		fromVariable, err := access.Parse(strings.ReplaceAll(text, ";", "\n"))
		if err != nil {
			return nil, fmt.Errorf("MERGEQ_TOKENS: %w", err)
		}
		tokens = fromVariable
	}
	if f.TokensFile == "" {
		return tokens, nil
	}
	text, err := os.ReadFile(f.TokensFile)
	if err != nil {
		return nil, fmt.Errorf("--tokens-file: %w", err)
	}
	fromFile, err := access.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.TokensFile, err)
	}
	return append(tokens, fromFile...), nil
}

// reloadOnSignal reads the tokens and the certificate again at each signal, until ctx ends.
// The two are independent: a fault in one file does not hold back the other.
func (f *listenFlags) reloadOnSignal(ctx context.Context, signals <-chan os.Signal, e *endpoint, api *httpapi.API, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if f.TokensFile != "" {
			logReload(log, "tokens", f.reloadTokens(api))
		}
		if f.TLSCert != "" {
			logReload(log, "certificate", f.loadCertificate(e))
		}
		if f.TokensFile == "" && f.TLSCert == "" {
			log.Info("nothing to reload without --tokens-file or --tls-cert")
		}
	}
}

func (f *listenFlags) reloadTokens(api *httpapi.API) error {
	tokens, err := f.readTokens()
	if err != nil {
		return err
	}
	return api.SetTokens(tokens)
}

func logReload(log *slog.Logger, what string, err error) {
	if err != nil {
		log.Error("keeping the old "+what, "error", err)
		return
	}
	log.Info("reloaded the " + what)
}

// startProfiler serves Go's profiler if --pprof gives an address, and adds its server to opened.
func startProfiler(ctx context.Context, address string, opened *closers) error {
	if address == "" {
		return nil
	}
	const loopbackOnly = true // The profiler takes no token.
	listener, err := listenTCP(ctx, address, loopbackOnly)
	if err != nil {
		return fmt.Errorf("--pprof: %w", err)
	}
	// The route for the command line is left out, since that may hold a password.
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	opened.add(server)
	go server.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	return nil
}
