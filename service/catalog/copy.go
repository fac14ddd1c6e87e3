package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"mergeq/database"
)

// A Copy keeps the catalog outside the database, for a server that starts during an outage.
type Copy interface {
	// LoadCatalog returns nil if nothing was saved.
	LoadCatalog(ctx context.Context) ([]byte, error)
	SaveCatalog(ctx context.Context, data []byte) error
}

// A savedStream is a declared stream as a Copy holds it.
type savedStream struct {
	// Generation is for servers of format 1, which share the copy during an upgrade.
	Generation int64 `json:"revision"`
	// Revision is missing from a copy of format 1.
	Revision uint64 `json:"hash,string"`
	database.Declaration
}

// declaration returns what newStream needs to make the stream again, with the schemas that it is bound to now.
func (s *Stream) declaration() database.Declaration {
	if own := s.Own(); own != nil {
		return database.Declaration{Definition: own.Definition, Shape: own.Shape}
	}
	tables := slices.Clone(s.fed)
	for i, t := range s.Tables {
		tables[i].ResolvedTable = database.ResolvedTable{Definition: t.Definition, Shape: t.Shape}
	}
	return database.Declaration{Stream: s.Shared, Tables: tables}
}

// Save writes the cache to a Copy.
func (c *Catalog) Save(ctx context.Context, to Copy) error {
	var saved []savedStream
	for _, s := range c.All() {
		saved = append(saved, savedStream{Generation: s.Generation, Revision: s.Revision, Declaration: s.declaration()})
	}
	data, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return to.SaveCatalog(ctx, data)
}

// Restore fills the cache from a Copy. Its streams get generation 0, so that the database's replace
// them as soon as it answers. An equal generation would prove nothing: a copy of format 1 has no
// revisions, and a restored database gives the same generations to other definitions.
func (c *Catalog) Restore(ctx context.Context, from Copy) error {
	data, err := from.LoadCatalog(ctx)
	if err != nil {
		return err
	}
	var saved []savedStream
	if data != nil {
		if err := json.Unmarshal(data, &saved); err != nil {
			return fmt.Errorf("read the copy of the catalog: %w", err)
		}
	}
	if len(saved) == 0 {
		return errors.New("no copy of the catalog has been saved")
	}
	streams := map[string]*Stream{}
	for _, s := range saved {
		stream, err := c.newStream(&s.Declaration)
		if err != nil {
			return fmt.Errorf("read the copy of the catalog: %w", err)
		}
		stream.Revision = s.Revision
		streams[stream.Name] = stream
	}
	c.replaceAll(c.Changes(), streams, map[string]int64{})
	return nil
}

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
