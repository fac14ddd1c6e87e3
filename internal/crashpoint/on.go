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
	for suffix, signal := range map[string]syscall.Signal{".kill": syscall.SIGKILL, ".freeze": syscall.SIGSTOP} {
		if os.Remove(filepath.Join(folder, point+suffix)) == nil && syscall.Kill(os.Getpid(), signal) == nil {
			time.Sleep(100 * time.Millisecond) // The signal may land on another thread first.
		}
	}
}
