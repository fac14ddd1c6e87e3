//go:build crashpoints

package crashpoint

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

var folder = os.Getenv("MERGEQ_CRASH_POINTS")

// Reach kills or freezes the process if the folder named by MERGEQ_CRASH_POINTS holds a
// file POINT.kill or POINT.freeze. It removes the file, so that each fires once.
func Reach(point string) {
	if folder == "" {
		return
	}
	signalIfArmed(point+".kill", syscall.SIGKILL)
	signalIfArmed(point+".freeze", syscall.SIGSTOP)
}

func signalIfArmed(file string, signal syscall.Signal) {
	if err := os.Remove(filepath.Join(folder, file)); err != nil {
		return // The point is not armed, or another goroutine reached it first.
	}
	if err := syscall.Kill(os.Getpid(), signal); err != nil {
		return
	}
	// The signal may land on another thread first, and this one must not run on meanwhile.
	time.Sleep(100 * time.Millisecond)
}
