package embedded

import "golang.org/x/sys/unix"

// blockSize returns the unit of the counts of blocks, which on Linux is Frsize.
// Bsize is only a hint for I/O, and far larger on some shared folders.
func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Frsize) }
