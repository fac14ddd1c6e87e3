package embedded

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A disk remembers the free space, so that appends need not ask for it. It is
// measured after each checkpoint of the WAL, by Ping and Trim, and once a second.
type disk struct {
	space func() (free, total int64, err error)
	// mu keeps an older measurement from replacing a newer one. Reading the results needs no lock.
	mu sync.Mutex
	// available is the free space less the reserve: what appends may still use.
	available atomic.Int64
	// low is set while applied records should be trimmed early.
	low atomic.Bool
}

func newDisk(dir string, space func(string) (int64, int64, error)) *disk {
	d := &disk{space: func() (int64, int64, error) { return space(dir) }}
	d.measure()
	return d
}

// thresholds returns the free space that is kept for updates and trims, and that which counts as low.
// The cap matters: a large disk that is 95% used is not short of room.
func thresholds(total int64) (reserve, low int64) {
	const (
		minReserve = 16 << 20
		maxReserve = 1 << 30
	)
	reserve = max(total/50, minReserve)
	reserve = min(reserve, maxReserve, total/4)
	low = min(4*reserve, total/2)
	return reserve, low
}

func (d *disk) measure() {
	d.mu.Lock()
	defer d.mu.Unlock()
	free, total, err := d.space()
	if err != nil || total <= 0 {
		// Some file systems cannot tell. On those, only a failed write shows a full disk.
		free = math.MaxInt64
	}
	reserve, low := thresholds(max(total, 0))
	d.available.Store(free - reserve)
	d.low.Store(free < low)
}

// fits reports whether an append of some size would leave the reserve alone.
// It counts each byte twice, since for a moment that is both in the WAL and in the file.
func (d *disk) fits(size int) bool { return 2*int64(size) < d.available.Load() }

// watchDisk notices what other programs do to the disk. When it is full, the queue also
// gives back what it can spare: the WAL, and free pages left by a trim that was cut short.
func (q *Queue) watchDisk(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		q.disk.measure()
		if q.disk.fits(0) {
			continue
		}
		if err := q.inSteps(ctx, q.shrinkStep); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "cannot shrink the queue", "error", err)
		}
	}
}

func diskSpace(dir string) (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, 0, err
	}
	return int64(stat.Bavail * blockSize(&stat)), int64(stat.Blocks * blockSize(&stat)), nil
}
