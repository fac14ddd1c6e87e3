package harness

import "syscall"

// signalOnParentDeath keeps a test that panics or times out from leaving servers behind.
func signalOnParentDeath(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal}
}
