//go:build !crashpoints

package crashpoint

// Reach marks a crash point.
func Reach(string) {}
