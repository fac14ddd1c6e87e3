//go:build !crashpoints

package crashpoint

// Reach marks a crash point. Without the crashpoints build tag, it does nothing.
func Reach(string) {}
