// Package access holds tokens and what each may do.
//
// A token has scopes, which say what kinds of request it may make, and may be limited to some tables
// and streams. A stream's name gives no right to its tables, nor a table's to its stream.
// Operators keep tokens in a file, one on each line: NewLine makes a line, and Parse reads the file.
// A server keeps only the hash of each secret. Tokens never change once parsed, so they need no lock.
// The exception is what a token has used of its rate (rate.go), which has its own.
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

var allScopes = []Scope{Write, Read, Update, Monitor, Admin}

// minSecret is the length of the shortest secret.
const minSecret = 32

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

var errTableNames = errors.New("the tables must be names of lower-case letters, digits and underscores")

type secretHash = [sha256.Size]byte

// A Token is a secret's rights.
type Token struct {
	hash   secretHash
	scopes []Scope
	// tables is empty for all.
	tables []string
	public bool
	rate   Rate
	// bucket is nil without a rate.
	bucket *bucket
}

// Everything is the rights of every request to a server without tokens.
var Everything = &Token{scopes: []Scope{Admin}}

// Scopes returns the scopes that the token was given.
func (t *Token) Scopes() []Scope { return slices.Clone(t.scopes) }

// Tables returns the tables and streams that the token is limited to, or none if it is for all.
func (t *Token) Tables() []string { return slices.Clone(t.tables) }

// Has reports whether the token has any of the scopes.
func (t *Token) Has(wanted ...Scope) bool {
	return slices.ContainsFunc(t.scopes, func(s Scope) bool { return s == Admin || slices.Contains(wanted, s) })
}

// OnlyWrites reports whether write is the token's only scope.
func (t *Token) OnlyWrites() bool {
	return !slices.ContainsFunc(t.scopes, func(s Scope) bool { return s != Write })
}

// Public reports whether anyone may know the secret, as when it is in a web page. Such a token only writes.
func (t *Token) Public() bool { return t.public }

// Limited reports whether the token is for some tables only.
func (t *Token) Limited() bool { return len(t.tables) > 0 }

// Reaches reports whether the token is for a table or a stream.
func (t *Token) Reaches(name string) bool { return !t.Limited() || slices.Contains(t.tables, name) }

// Tokens is a server's tokens.
type Tokens []Token

// Find returns the token with a secret, or nil, in a time that does not depend on how much of it is right.
func (ts Tokens) Find(secret string) *Token {
	var found *Token
	hash := sha256.Sum256([]byte(secret))
	for i := range ts {
		if subtle.ConstantTimeCompare(hash[:], ts[i].hash[:]) == 1 {
			found = &ts[i]
		}
	}
	return found
}

// Parse reads a token from each line: "SECRET SCOPE,… [TABLE,…] [rate=N/s] [public=true]". A # starts a comment.
// Its errors never quote the text, which may be a secret.
func Parse(text string) (Tokens, error) {
	var tokens Tokens
	for i, line := range lineEnd.Split(strings.TrimPrefix(text, "\ufeff"), -1) {
		fields := splitLine(line)
		if len(fields) == 0 {
			continue
		}
		token, err := parseFields(fields)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		if tokens.Find(fields[0]) != nil {
			return nil, fmt.Errorf("line %d: an earlier line has the same secret", i+1)
		}
		tokens = append(tokens, token)
	}
	if len(tokens) == 0 {
		return nil, errors.New(`there is no token: make one with "mergeq token"`)
	}
	return tokens, nil
}

// splitLine returns the fields of a line, up to any comment. A list stays one field even with a space after each comma.
func splitLine(line string) []string {
	fields := strings.Fields(strings.ReplaceAll(line, ", ", ","))
	comment := slices.IndexFunc(fields, func(field string) bool { return strings.HasPrefix(field, "#") })
	if comment >= 0 {
		return fields[:comment]
	}
	return fields
}

// parseFields reads a secret, its scopes and perhaps its tables and options.
func parseFields(fields []string) (Token, error) {
	fields, options := cutOptions(fields)
	if len(fields) < 2 || len(fields) > 3 {
		return Token{}, errors.New(`a token is "SECRET SCOPES" or "SECRET SCOPES TABLES", and then any options, as "mergeq token" prints it`)
	}
	secret := fields[0]
	if len(secret) < minSecret {
		return Token{}, fmt.Errorf("the secret is shorter than %d characters", minSecret)
	}
	token := Token{hash: sha256.Sum256([]byte(secret))}
	for name := range strings.SplitSeq(strings.ToLower(fields[1]), ",") {
		if !slices.Contains(allScopes, Scope(name)) {
			return Token{}, fmt.Errorf("the scopes must be among %q", allScopes)
		}
		token.scopes = append(token.scopes, Scope(name))
	}
	if len(fields) == 3 {
		token.tables = strings.Split(fields[2], ",")
	}
	for _, name := range token.tables {
		if table.CheckName(name) != nil {
			return Token{}, errTableNames
		}
	}
	if err := token.setOptions(options); err != nil {
		return Token{}, err
	}
	return token, nil
}

// cutOptions splits a line's fields before its first option. That has an equals sign, which a table's name cannot, but a secret can.
func cutOptions(fields []string) (before, options []string) {
	for i := 1; i < len(fields); i++ {
		if strings.Contains(fields[i], "=") {
			return fields[:i], fields[i:]
		}
	}
	return fields, nil
}

func (t *Token) setOptions(options []string) error {
	for _, option := range options {
		name, value, _ := strings.Cut(strings.ToLower(option), "=")
		switch {
		case name == "rate" && !t.HasRate():
			rate, err := parseRate(value)
			if err != nil {
				return err
			}
			t.rate = rate
			t.bucket = new(bucket)
		case name == "public" && value == "true" && !t.public:
			t.public = true
		default:
			return errors.New("the options are rate=N/s and public=true, once each, after the tables")
		}
	}
	if t.public && !t.OnlyWrites() {
		return errors.New("a public token can have only the scope write")
	}
	return nil
}

// Rights are what a new token may do.
type Rights struct {
	Scopes []string
	// Tables is empty for all.
	Tables []string
	// Rate is such as "100/s", or empty for no limit.
	Rate   string
	Public bool
}

// NewLine returns a new token, as a line for Parse.
func NewLine(rights Rights) (string, error) {
	secret := "mq_" + (rand.Text() + rand.Text())[:minSecret]
	fields := []string{secret, strings.Join(rights.Scopes, ",")}
	if len(rights.Tables) > 0 {
		fields = append(fields, strings.Join(rights.Tables, ","))
	}
	if rights.Rate != "" {
		fields = append(fields, "rate="+rights.Rate)
	}
	if rights.Public {
		fields = append(fields, "public=true")
	}
	token, err := parseFields(fields)
	if err != nil {
		return "", err
	}
	if len(rights.Tables) > 0 && !token.Limited() {
		return "", errTableNames // They were read as an option, so the token would be for all tables.
	}
	return strings.Join(fields, " "), nil
}
