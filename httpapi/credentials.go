package httpapi

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"

	"mergeq/httpapi/access"
	"mergeq/service/fault"
)

// tokenParameter is the query's parameter for a token. A route takes it only if it lists it.
const tokenParameter = "token"

// A carrier is the part of a request that holds its token.
type carrier uint8

const (
	noCarrier carrier = iota
	inBearer
	inBasic
	inURL
)

// A credential is the token that a request presents.
type credential struct {
	token   *access.Token
	secret  string
	carrier carrier
}

// isExposed reports whether others may know the secret. The operator says so of a public token, however it is sent.
// A URL says so of any token, but only for that request.
func (c credential) isExposed() bool { return c.token.Public() || c.carrier == inURL }

// findCredential returns a request's token, or the refusal of a request that has no valid one.
// A token in the URL is the only one that counts, since a webhook or a browser may add an Authorization of its own.
func findCredential(tokens access.Tokens, r *http.Request, route *route) (credential, error) {
	if secret, found := secretInURL(r); found && route.takesURLToken() {
		return lookUp(tokens, secret, inURL)
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return lookUp(tokens, strings.TrimSpace(secret), inBearer)
	}
	if user, password, ok := r.BasicAuth(); ok {
		return findBasic(tokens, r, user, password)
	}
	return credential{}, errNoToken
}

var errNoToken = fault.New(fault.Unauthorized, `send a valid token as "Authorization: Bearer SECRET", or as the user or `+
	`password of Basic authentication; only …/writes takes one in its URL`)

func lookUp(tokens access.Tokens, secret string, from carrier) (credential, error) {
	token := tokens.Find(secret)
	if token == nil {
		return credential{}, errNoToken
	}
	return credential{token: token, secret: secret, carrier: from}, nil
}

func secretInURL(r *http.Request) (secret string, found bool) {
	if !strings.Contains(r.URL.RawQuery, tokenParameter) {
		return "", false // Most requests are spared the parsing.
	}
	values := r.URL.Query()
	return values.Get(tokenParameter), values.Has(tokenParameter)
}

// findBasic takes the token from the user or the password, whichever is one.
//
// A browser that has once been given Basic credentials adds them to the requests of any site's forms. So they prove
// nothing about a page of another origin, even a listed one. For the same reason, no answer has a Basic challenge.
func findBasic(tokens access.Tokens, r *http.Request, user, password string) (credential, error) {
	if isFromOtherSite(r) {
		return credential{}, fault.New(fault.Forbidden,
			`Basic authentication is refused from other sites' pages: send the token as "Authorization: Bearer SECRET"`)
	}
	asUser, userErr := lookUp(tokens, user, inBasic)
	asPassword, passwordErr := lookUp(tokens, password, inBasic)
	switch {
	case userErr != nil:
		return asPassword, passwordErr
	case passwordErr == nil && asPassword.token != asUser.token:
		return credential{}, fault.New(fault.Unauthorized, "the user and the password are two different tokens: send one")
	default:
		return asUser, nil
	}
}

var tokenInText = regexp.MustCompile(`(?is)(token=|mq_).{16,}`)

// withoutToken cuts what may be a token from a part of a mistyped URL, such as "/writes&token=…", so that an error can quote it.
func withoutToken(text string) string { return tokenInText.ReplaceAllString(text, "$1…") }

// mayRepeatSecret reports whether a request may come from a sender that puts its token in the body too, as Segment's
// SDKs do, or a page or a webhook that reports the URL that it calls. A body with a private Bearer token is stored as it came.
func (c *call) mayRepeatSecret() bool {
	return c.stranger || c.carrier == inBasic || strings.HasSuffix(c.route.path, segmentPath)
}

// maskSecret overwrites each copy of a secret in a body with asterisks.
// Otherwise any token with the scope read would find it, in a record or a reject.
func maskSecret(body []byte, secret string) {
	if secret == "" {
		return
	}
	wanted := []byte(secret)
	for {
		start := bytes.Index(body, wanted)
		if start < 0 {
			return
		}
		for i := range wanted {
			body[start+i] = '*'
		}
		body = body[start+len(wanted):]
	}
}
