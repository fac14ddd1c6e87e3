package cli

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"mergeq/client"
	"mergeq/input/spelling"
)

// clientFlags are the flags of every command. There is none for the token itself, because other users can read a command line.
type clientFlags struct {
	Server    string `group:"Connection" env:"MERGEQ_SERVER" default:"http://127.0.0.1:8080" placeholder:"URL" help:"The server (default: ${default})."`
	TokenFile string `group:"Connection" env:"MERGEQ_TOKEN_FILE" placeholder:"FILE" help:"File that begins with the token. Without it, MERGEQ_TOKEN holds the token."`
	CAFile    string `group:"Connection" env:"MERGEQ_CA_FILE" name:"ca-file" placeholder:"FILE" help:"Certificates in PEM to trust, in place of the system's."`
	JSON      bool   `help:"Print JSON, for scripts."`

	// client is set by AfterApply.
	client *client.Client
}

// AfterApply makes the client. It is kong's hook, which runs after parsing and before the command.
func (f *clientFlags) AfterApply() error {
	if !strings.Contains(f.Server, "://") {
		f.Server = "http://" + f.Server
	}
	if !isServerURL(f.Server) {
		return usageError("--server must be like http://HOST:PORT or https://HOST")
	}
	token, err := f.readToken()
	if err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	httpClient, err := f.newHTTPClient()
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	f.client = &client.Client{URL: f.Server, Token: token, HTTP: httpClient}
	return nil
}

func isServerURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// readToken returns the first word of the file or the variable, so that a whole line from "mergeq token" will do.
func (f *clientFlags) readToken() (string, error) {
	text := os.Getenv("MERGEQ_TOKEN")
	if f.TokenFile != "" {
		content, err := readTextFile(f.TokenFile)
		if err != nil {
			return "", err
		}
		text = string(content)
	}
	words := strings.Fields(text)
	if len(words) == 0 {
		return "", nil
	}
	return words[0], nil
}

func (f *clientFlags) newHTTPClient() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if f.CAFile != "" {
		certificates, err := readTextFile(f.CAFile)
		if err != nil {
			return nil, err
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", f.CAFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport}, nil
}

// readTextFile returns a file as UTF-8 with no byte-order mark. Windows tools often add one, or save UTF-16.
func readTextFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(spelling.Text(bytes.NewReader(data)))
}

// An answerReader reads a streamed answer, and blames the server if that breaks off.
type answerReader struct {
	body   io.Reader
	server string
}

func (r answerReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, &client.NoAnswer{Server: r.server, Err: fmt.Errorf("it broke off, so the output is incomplete: %w", err)}
	}
	return n, err
}

// eachLine calls visit with each line of a streamed answer, as it arrives and without its line break.
func (f *clientFlags) eachLine(body io.Reader, visit func(line string) error) error {
	lines := bufio.NewReader(answerReader{body: body, server: f.Server})
	for {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
	}
}
