package embedded

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	dataFile = "queue.db"
	lockFile = "queue.lock"
)

var errLocked = errors.New("another process is using this folder: stop it, or choose another folder")

// lockFolder makes dir ready for this process alone. A folder that exists keeps
// its mode, since it may hold other things; the files are private either way.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := makeFolder(filepath.Clean(dir)); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, errLocked
	}
	if err := createPrivate(filepath.Join(dir, dataFile)); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// createPrivate makes a database file unless it exists. SQLite would make it
// readable by all. Its other files copy this one's mode.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// makeFolder is os.MkdirAll, with each new name synced so that it survives a power cut.
func makeFolder(dir string) error {
	parent := filepath.Dir(dir)
	_, err := os.Stat(dir)
	if !errors.Is(err, os.ErrNotExist) || parent == dir {
		return err // It is nil if the folder exists.
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncPath(parent)
}

// syncPath makes a file's content, or a folder's names, survive a power cut.
func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
