// Package process tests the mergeq program as an operator runs it.
package process
