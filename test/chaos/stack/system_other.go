//go:build !linux

package stack

import (
	"errors"
	"syscall"
)

func child(user *syscall.Credential, _ syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: user}
}

func mountTmpfs(string, uint64) error  { return errors.ErrUnsupported }
func resizeTmpfs(string, uint64) error { return errors.ErrUnsupported }
