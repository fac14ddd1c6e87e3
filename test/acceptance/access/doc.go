// Package access tests who may call what: the scopes of tokens, tokens that are limited to some tables, and a
// server without tokens.
package access
