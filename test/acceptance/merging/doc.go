// Package merging tests, over HTTP and on real databases, that a table ends as if each write had been applied
// alone: under every rule and constraint, beside the application's own transactions, and through outages.
package merging
