// Package process tests the built mergeq program as an operator runs it: flags, signals, pairing, the walk-throughs
// in the docs, and opening what earlier releases stored.
package process
