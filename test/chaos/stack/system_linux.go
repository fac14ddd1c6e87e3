package stack

import (
	"fmt"
	"syscall"
)

// child keeps a harness that panics or times out from leaving servers behind. A nil user is the harness's own.
func child(user *syscall.Credential, onParentDeath syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: user, Pdeathsig: onParentDeath}
}

func mountTmpfs(dir string, size uint64) error {
	return syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=0700,size=", size))
}

func resizeTmpfs(dir string, size uint64) error {
	return syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}
