// Package access holds bearer tokens and what each may do.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mergeq/table"
)

// A Scope is a kind of request.
type Scope string

// The scopes. Admin allows every request.
const (
	Write   Scope = "write"
	Read    Scope = "read"
	Update  Scope = "update"
	Monitor Scope = "monitor"
	Admin   Scope = "admin"
)

var scopes = []Scope{Write, Read, Update, Monitor, Admin}

const minSecret = 32

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// A Token is a secret's rights.
type Token struct {
	hash   [sha256.Size]byte
	scopes []Scope
	// tables is empty for all.
	tables []string
}

// Everything is the rights of every request to a server without tokens.
var Everything = &Token{scopes: []Scope{Admin}}

// Has reports whether the token has any of the scopes.
func (t *Token) Has(wanted ...Scope) bool {
	return slices.ContainsFunc(t.scopes, func(s Scope) bool { return s == Admin || slices.Contains(wanted, s) })
}

// Limited reports whether the token is for some tables only.
func (t *Token) Limited() bool { return len(t.tables) > 0 }

// Reaches reports whether the token is for a table.
func (t *Token) Reaches(name string) bool { return !t.Limited() || slices.Contains(t.tables, name) }

// Tokens is a server's tokens.
type Tokens []Token

// Find returns the token with a secret, or nil, in a time that does not depend on how much of it is right.
func (ts Tokens) Find(secret string) (found *Token) {
	hash := sha256.Sum256([]byte(secret))
	for i := range ts {
		if subtle.ConstantTimeCompare(hash[:], ts[i].hash[:]) == 1 {
			found = &ts[i]
		}
	}
	return found
}

// Parse reads a token from each line: "SECRET SCOPE,… [TABLE,…]". A # starts a comment.
// Its errors never quote the text, which may be a secret.
func Parse(text string) (Tokens, error) {
	var tokens Tokens
	for i, line := range lineEnd.Split(strings.TrimPrefix(text, "\ufeff"), -1) {
		fields := strings.Fields(strings.ReplaceAll(line, ", ", ","))
		if comment := slices.IndexFunc(fields, func(f string) bool { return f[0] == '#' }); comment >= 0 {
			fields = fields[:comment]
		}
		if len(fields) == 0 {
			continue
		}
		token, err := parseFields(fields)
		if err == nil && tokens.Find(fields[0]) != nil {
			err = errors.New("an earlier line has the same secret")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		tokens = append(tokens, token)
	}
	if len(tokens) == 0 {
		return nil, errors.New(`there is no token: make one with "mergeq token"`)
	}
	return tokens, nil
}

func parseFields(fields []string) (t Token, err error) {
	if len(fields) < 2 || len(fields) > 3 {
		return t, errors.New(`a token is "SECRET SCOPES" or "SECRET SCOPES TABLES", as "mergeq token" prints it`)
	}
	if len(fields[0]) < minSecret {
		return t, fmt.Errorf("the secret is shorter than %d characters", minSecret)
	}
	t.hash = sha256.Sum256([]byte(fields[0]))
	for scope := range strings.SplitSeq(strings.ToLower(fields[1]), ",") {
		if t.scopes = append(t.scopes, Scope(scope)); !slices.Contains(scopes, Scope(scope)) {
			return t, fmt.Errorf("the scopes must be among %q", scopes)
		}
	}
	if len(fields) == 3 {
		t.tables = strings.Split(fields[2], ",")
	}
	if slices.ContainsFunc(t.tables, func(name string) bool { return table.CheckName(name) != nil }) {
		return t, errors.New("the tables must be names of lower-case letters, digits and underscores")
	}
	return t, nil
}

// NewLine returns a new token, as a line for Parse.
func NewLine(scopes, tables []string) (string, error) {
	line := strings.TrimSpace("mq_" + rand.Text() + rand.Text()[:6] + " " + strings.Join(scopes, ",") + " " + strings.Join(tables, ","))
	_, err := parseFields(strings.Fields(line))
	return line, err
}
