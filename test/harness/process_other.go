//go:build !linux

package harness

import "syscall"

// signalOnParentDeath does nothing here, since only Linux has such a signal.
func signalOnParentDeath(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
