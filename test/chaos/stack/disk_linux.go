package stack

import (
	"fmt"
	"syscall"
)

func mountTmpfs(dir string, size uint64) error {
	return syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=0700,size=", size))
}

func resizeTmpfs(dir string, size uint64) error {
	return syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}
