// Package examples runs the applications in examples/ against the built mergeq program, with the clients installed
// from their packages.
package examples
