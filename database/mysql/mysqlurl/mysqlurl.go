// Package mysqlurl reads a mysql:// URL and its TLS options. It imports nothing of mergeq's, so that the test harness
// can reach a server exactly as the engine does.
package mysqlurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
)

const defaultConnectTimeout = 5 * time.Second

// The values of ssl-mode, from the weakest to the strongest. They mean what they do to the mysql client.
const (
	sslDisabled       = "DISABLED"
	sslPreferred      = "PREFERRED"
	sslRequired       = "REQUIRED"
	sslVerifyCA       = "VERIFY_CA"
	sslVerifyIdentity = "VERIFY_IDENTITY"
)

var (
	schemes  = []string{"mysql", "mariadb", "mysql2"}
	options  = []string{"socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "connect-timeout"}
	sslModes = []string{sslDisabled, sslPreferred, sslRequired, sslVerifyCA, sslVerifyIdentity}

	// errBadURL quotes nothing, since any part of a URL that cannot be parsed may be the password.
	errBadURL = errors.New("the database URL is not valid: it looks like mysql://user:password@host:3306/name, " +
		"with special characters percent-encoded")
)

// An address is what a URL says.
type address struct {
	user, password string
	// network is "tcp", and server a host:port, or network is "unix", and server a path.
	network, server string
	host            string
	database        string
	timeout         time.Duration
	// sslMode is one of sslModes. The others are paths of PEM files.
	sslMode, sslCA, sslCert, sslKey string
}

// IsURL reports whether a URL has one of the schemes that name MySQL or MariaDB. mysql2 is the one that Rails uses.
func IsURL(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && slices.Contains(schemes, scheme)
}

// Locate returns where a URL leads: the server's host:port or the path of its socket, and the database.
func Locate(url string) (servers []string, database string, err error) {
	a, err := parseURL(url)
	if err != nil {
		return nil, "", err
	}
	return []string{a.server}, a.database, nil
}

// DriverConfig returns the driver's settings for what a URL says, and reads the files that it names.
// The others have the driver's defaults, so no local file can be loaded.
func DriverConfig(url string) (*gomysql.Config, error) {
	a, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config := gomysql.NewConfig()
	config.User, config.Passwd = a.user, a.password
	config.Net, config.Addr, config.DBName = a.network, a.server, a.database
	config.Timeout = a.timeout
	config.AllowFallbackToPlaintext = a.sslMode == sslPreferred
	config.TLS, err = a.tlsConfig()
	return config, err
}

func parseURL(text string) (*address, error) {
	u, err := url.Parse(text)
	if err != nil || !IsURL(text) {
		return nil, errBadURL
	}
	// A password with a bare /, ? or # spills into the later parts, along with the @ that ends it.
	if u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errBadURL
	}
	query, err := parseOptions(u.RawQuery)
	if err != nil {
		return nil, err
	}
	a := &address{user: u.User.Username(), host: cmp.Or(u.Hostname(), "localhost"), database: strings.TrimPrefix(u.Path, "/")}
	a.password, _ = u.User.Password()
	if a.user == "" || a.database == "" {
		return nil, errors.New("the database URL must name a user and a database, as in mysql://user:password@host:3306/name")
	}
	if err := a.readServer(u.Port(), query); err != nil {
		return nil, err
	}
	if err := a.readTLS(query); err != nil {
		return nil, err
	}
	return a, nil
}

func parseOptions(text string) (url.Values, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, errBadURL
	}
	for name, values := range query {
		if !slices.Contains(options, name) {
			return nil, fmt.Errorf("the database URL has the unknown option %.40q: the options are %s", name, strings.Join(options, ", "))
		}
		if len(values) > 1 || values[0] == "" {
			return nil, fmt.Errorf("the database URL must give %s one value", name)
		}
	}
	return query, nil
}

func (a *address) readServer(port string, query url.Values) error {
	a.timeout = defaultConnectTimeout
	if query.Has("connect-timeout") {
		seconds, err := strconv.ParseUint(query.Get("connect-timeout"), 10, 16)
		if err != nil || seconds == 0 {
			return errors.New("the database URL's connect-timeout must be a whole number of seconds, from 1")
		}
		a.timeout = time.Duration(seconds) * time.Second
	}
	if !query.Has("socket") {
		a.network = "tcp"
		a.server = net.JoinHostPort(a.host, cmp.Or(port, "3306"))
		return nil
	}
	a.network = "unix"
	a.server = query.Get("socket")
	if a.host != "localhost" || port != "" || !filepath.IsAbs(a.server) {
		return errors.New("a database URL with a socket looks like mysql://user:password@localhost/name?socket=/run/mysqld/mysqld.sock")
	}
	return nil
}

// readTLS refuses options that would be ignored, since they promise more safety than there would be.
func (a *address) readTLS(query url.Values) error {
	a.sslCA, a.sslCert, a.sslKey = query.Get("ssl-ca"), query.Get("ssl-cert"), query.Get("ssl-key")
	a.sslMode = cmp.Or(strings.ToUpper(query.Get("ssl-mode")), a.defaultSSLMode())
	switch {
	case !slices.Contains(sslModes, a.sslMode):
		return fmt.Errorf("the database URL's ssl-mode must be one of %s", strings.Join(sslModes, ", "))
	case a.sslCA != "" && a.sslMode != sslVerifyCA && a.sslMode != sslVerifyIdentity:
		return errors.New("the database URL's ssl-ca needs the ssl-mode VERIFY_CA or VERIFY_IDENTITY")
	case a.sslCA == "" && a.sslMode == sslVerifyCA:
		return errors.New("the ssl-mode VERIFY_CA needs ssl-ca: for a certificate from a public authority, use VERIFY_IDENTITY")
	case (a.sslCert == "") != (a.sslKey == ""):
		return errors.New("the database URL must have both ssl-cert and ssl-key, or neither")
	case a.sslCert != "" && a.sslMode == sslDisabled:
		return errors.New("the database URL's ssl-cert needs another ssl-mode than DISABLED")
	}
	return nil
}

func (a *address) defaultSSLMode() string {
	switch {
	case a.sslCA != "":
		return sslVerifyCA
	case a.sslCert != "":
		return sslRequired
	case a.network == "unix":
		return sslDisabled
	default:
		return sslPreferred
	}
}

// tlsConfig returns nil if TLS is disabled.
func (a *address) tlsConfig() (*tls.Config, error) {
	if a.sslMode == sslDisabled {
		return nil, nil
	}
	config := &tls.Config{ServerName: a.host, InsecureSkipVerify: a.sslMode != sslVerifyIdentity}
	if a.sslCA != "" {
		text, err := os.ReadFile(a.sslCA)
		if err != nil {
			return nil, fmt.Errorf("read the database URL's ssl-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the database URL's ssl-ca, %s, has no certificate in PEM format", a.sslCA)
		}
	}
	if a.sslCert != "" {
		certificate, err := tls.LoadX509KeyPair(a.sslCert, a.sslKey)
		if err != nil {
			return nil, fmt.Errorf("read the database URL's ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if a.sslMode == sslVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// verifyChain checks who signed a server's certificate, but not which host it is for. crypto/tls can only do both or neither.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}
