package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A File is a Copy at a path.
type File string

// LoadCatalog implements Copy.
func (f File) LoadCatalog(context.Context) ([]byte, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// SaveCatalog implements Copy.
func (f File) SaveCatalog(_ context.Context, data []byte) error {
	dir := filepath.Dir(string(f))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(string(f), data, 0o600, renameio.WithTempDir(dir))
}
