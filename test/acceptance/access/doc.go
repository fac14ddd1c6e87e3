// Package access tests who may call what: the scopes of tokens, tokens that are limited to some tables or to a rate,
// the ways to send a token, other sites' pages, and a server without tokens.
package access
