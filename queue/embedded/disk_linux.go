package embedded

import "golang.org/x/sys/unix"

// Linux counts blocks in Frsize. Bsize is only a hint for I/O, and far larger on some shared folders.
func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Frsize) }
