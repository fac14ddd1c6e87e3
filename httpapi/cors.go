package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/cors"
)

// preflightLife is how long a browser may remember the answer to a preflight. Chromium allows no longer.
const preflightLife = 2 * time.Hour

// withCORS lets the pages of the listed origins call a handler and read its answers. It grants no access,
// which is auth.go's to decide. A page can use only a token that it holds itself.
func (a *API) withCORS(next http.Handler) http.Handler {
	if len(a.CORSOrigins) == 0 {
		return next // To the library, an empty list means all origins.
	}
	options := cors.Options{
		AllowedOrigins: a.CORSOrigins,
		AllowedMethods: methods,
		AllowedHeaders: []string{"Authorization", "Content-Type", "Content-Encoding", "Idempotency-Key"},
		ExposedHeaders: []string{"Retry-After"},
		MaxAge:         int(preflightLife.Seconds()),
	}
	ordinary, beacon := cors.Handler(options)(next), cors.Handler(forBeacons(options))(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.mayBeBeacon(r) {
			beacon.ServeHTTP(w, r)
			return
		}
		ordinary.ServeHTTP(w, r)
	})
}

// forBeacons allows credentials. navigator.sendBeacon always includes them, and so without
// this a browser drops a beacon whose type needs a preflight, as application/json does.
func forBeacons(options cors.Options) cors.Options {
	options.AllowCredentials = true
	options.AllowedMethods = []string{http.MethodPost}
	if slices.Contains(options.AllowedOrigins, "*") {
		// With credentials, the answer must name the origin. The library does that for a function.
		options.AllowedOrigins = nil
		options.AllowOriginFunc = func(*http.Request, string) bool { return true }
	}
	return options
}

// mayBeBeacon reports whether a request is a write, or its preflight, whose Authorization header would be ignored.
// It is safe to allow credentials there, since neither those of Basic authentication nor cookies can give it any right.
func (a *API) mayBeBeacon(r *http.Request) bool {
	method := r.Method
	if method == http.MethodOptions {
		method = r.Header.Get("Access-Control-Request-Method")
	}
	if method != http.MethodPost || !strings.HasSuffix(r.URL.Path, writesPath) {
		return false
	}
	_, hasToken := secretInURL(r)
	return hasToken || len(*a.tokens.Load()) == 0
}

// ParseOrigins checks the origins for Config.CORSOrigins, and returns them as browsers spell them.
// "*" stands for all origins, and "https://*.example.com" for all subdomains. Both need tokens.
func ParseOrigins(values []string, hasTokens bool) ([]string, error) {
	var origins []string
	for _, value := range values {
		origin, err := parseOrigin(strings.ToLower(strings.TrimSpace(value)))
		if err != nil {
			return nil, fmt.Errorf("%q: %w", value, err)
		}
		if strings.Contains(origin, "*") && !hasTokens {
			return nil, fmt.Errorf(`%q would let pages that you have not named write to a server without tokens: `+
				`list each origin, or protect the API with "mergeq token" and --tokens-file`, value)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

var (
	// originHost matches a name or an IPv4 address. A wildcard needs two labels after it, so that "*.com" is not one.
	originHost   = regexp.MustCompile(`^(\*\.[a-z0-9_-]+\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?$`)
	defaultPorts = map[string]uint64{"http": 80, "https": 443}
)

// parseOrigin takes text in lower case. It drops a final slash and a default port, which browsers never send.
func parseOrigin(text string) (string, error) {
	switch text {
	case "*":
		return text, nil
	case "null":
		return "", errors.New("any site can send this origin, from a sandboxed frame: serve the page over HTTP, and list its origin")
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" {
		return "", errors.New("an origin is a scheme, a host and perhaps a port, such as https://app.example.com or http://localhost:3000")
	}
	if bare := u.Scheme + "://" + u.Host; strings.TrimSuffix(text, "/") != bare {
		return "", fmt.Errorf("an origin has no path, query or user: use %s", bare)
	}

	host := u.Hostname()
	if address, err := netip.ParseAddr(host); err == nil && address.Is6() {
		host = "[" + address.String() + "]"
	} else if !originHost.MatchString(host) {
		return "", errors.New("the host must be in ASCII (punycode), and a wildcard can only begin it, as in https://*.example.com")
	}
	origin := u.Scheme + "://" + host
	if u.Port() == "" {
		return origin, nil
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("the port must be from 1 to 65535")
	}
	if port == defaultPorts[u.Scheme] {
		return origin, nil
	}
	return fmt.Sprintf("%s:%d", origin, port), nil
}
