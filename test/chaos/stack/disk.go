package stack

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// diskSize costs no memory until it is used.
const diskSize = 4 << 30

// ErrNoMount is why a full disk cannot be tested.
var ErrNoMount = errors.New("cannot mount a tmpfs, which takes root on Linux")

// A Disk is a tmpfs that can be made full.
type Disk struct{ dir string }

func mountDisk(dir string) (*Disk, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := mountTmpfs(dir, diskSize); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoMount, err)
	}
	return &Disk{dir}, nil
}

// Fill shrinks the disk to what it holds. It fails if a file grows meanwhile.
func (d *Disk) Fill() error {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(d.dir, &stat); err != nil {
		return err
	}
	return resizeTmpfs(d.dir, (stat.Blocks-stat.Bfree)*uint64(stat.Bsize))
}

// Free undoes Fill.
func (d *Disk) Free() error { return resizeTmpfs(d.dir, diskSize) }

func (d *Disk) unmount() error { return syscall.Unmount(d.dir, 0) }
