package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"mergeq/client"
	"mergeq/input/spelling"
)

// remote is the flags of every command. There is none for the token itself, because other users can read a command line.
type remote struct {
	Server    string `group:"Connection" env:"MERGEQ_SERVER" default:"http://127.0.0.1:8080" placeholder:"URL" help:"The server (default: ${default})."`
	TokenFile string `group:"Connection" env:"MERGEQ_TOKEN_FILE" placeholder:"FILE" help:"File that begins with the token. Without it, MERGEQ_TOKEN holds the token."`
	CAFile    string `group:"Connection" env:"MERGEQ_CA_FILE" name:"ca-file" placeholder:"FILE" help:"Certificates in PEM to trust, in place of the system's."`
	JSON      bool   `help:"Print JSON, for scripts."`

	client *client.Client
}

// AfterApply is kong's hook, which runs before the command.
func (r *remote) AfterApply() (err error) {
	if !strings.Contains(r.Server, "://") {
		r.Server = "http://" + r.Server
	}
	if u, err := url.Parse(r.Server); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return usageError("--server must be like http://HOST:PORT or https://HOST")
	}
	r.client = &client.Client{URL: r.Server}
	if r.client.Token, err = r.token(); err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	if r.client.HTTP, err = r.httpClient(); err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	return nil
}

// token is the first word, so that a line from "mergeq token" will do.
func (r *remote) token() (string, error) {
	text := []byte(os.Getenv("MERGEQ_TOKEN"))
	if r.TokenFile != "" {
		var err error
		if text, err = readText(r.TokenFile); err != nil {
			return "", err
		}
	}
	for word := range bytes.FieldsSeq(text) {
		return string(word), nil
	}
	return "", nil
}

func (r *remote) httpClient() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if r.CAFile != "" {
		certificates, err := readText(r.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", r.CAFile)
		}
	}
	// Following a redirect would turn a POST into a GET, whose success means nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}, nil
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(spelling.Text(bytes.NewReader(data)))
}

// show sends a request and decodes the answer. It prints that as it came for scripts, or else calls forPeople.
func (r *remote) show(ctx context.Context, console *Console, request client.Request, into any, forPeople func() error) error {
	answer, err := r.client.Call(ctx, request, into)
	switch {
	case err != nil:
		return err
	case !r.JSON:
		return forPeople()
	case len(answer) == 0:
		return console.say("{}")
	default:
		return console.say("%s", bytes.TrimSpace(answer))
	}
}

// query takes names and values in turn, and leaves out the values that are zero.
func query(pairs ...any) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		name := pairs[i].(string)
		switch value := pairs[i+1].(type) {
		case []string:
			values[name] = value
		case []int:
			for _, n := range value {
				values.Add(name, strconv.Itoa(n))
			}
		default:
			if value != "" && value != 0 && value != false {
				values.Set(name, fmt.Sprint(value))
			}
		}
	}
	return values
}
