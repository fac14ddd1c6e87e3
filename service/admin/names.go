package admin

// Streams and tables share one set of names, since each has an entry in the ledger under its name. The checks here
// run under that entry's lock, so of two servers that want a name for different things, the second gets the error.

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/table"
)

// lookUp reads a name's declaration, without a lock. A name that was never declared counts as purged.
func (s *Service) lookUp(ctx context.Context, name string) (database.Declaration, error) {
	var entry database.Entry
	if table.CheckName(name) == nil {
		var err error
		entry, err = s.db.Entry(ctx, name)
		if err != nil && !errors.Is(err, database.ErrNoTable) {
			return database.Declaration{}, fmt.Errorf("look up %s: %w", name, err)
		}
	}
	return entry.Declaration()
}

// checkNames makes the checks on a fed table's two names before any transaction does.
// One that is going to fail then does not hold one stream's lock while it waits for another's.
func (s *Service) checkNames(ctx context.Context, definition *table.Definition) error {
	stream, err := s.lookUp(ctx, definition.Stream)
	if err != nil {
		return err
	}
	if err := checkIsStream(&stream, definition.Stream); err != nil {
		return err
	}
	stored, err := s.lookUp(ctx, definition.Name)
	if err != nil {
		return err
	}
	return checkNameForTable(&stored, definition)
}

// checkIsStream returns an error unless a declaration is that of a shared stream, which tables can join.
func checkIsStream(stored *database.Declaration, name string) error {
	switch {
	case stored.Withdrawn:
		return table.Unfit("no stream %q is declared: declare it first, with PUT /v1/streams/%[1]s", name)
	case stored.Stream == nil:
		return table.Unfit(`%q is a table, and "stream" must name a stream: declare one with PUT /v1/streams/{stream}`, name)
	}
	return nil
}

// checkNameForTable returns an error if a table's name is a stream's, or that of a table which another stream feeds.
func checkNameForTable(stored *database.Declaration, definition *table.Definition) error {
	name := definition.Name
	switch {
	case stored.Purged:
		return nil
	case stored.Stream != nil:
		return nameTaken(name, "stream", stored)
	case stored.FedBy() == definition.Stream:
		return nil
	}
	source := "has a stream of its own"
	if stored.FedBy() != "" {
		source = fmt.Sprintf("belongs to the stream %q", stored.FedBy())
	}
	return table.Unfit(`the table %s, and its "stream" never changes: first purge it with `+
		`DELETE /v1/tables/%s?purge=true, which leaves its rows, or declare a new table on the same target`, source, name)
}

// checkNameForStream returns an error if a shared stream's name is a table's.
func checkNameForStream(stored *database.Declaration, name string) error {
	if stored.Purged || stored.Stream != nil {
		return nil
	}
	return nameTaken(name, "table", stored)
}

// nameTaken returns the error for a name that belongs to the other kind, "stream" or "table".
func nameTaken(name, kind string, stored *database.Declaration) error {
	state := ""
	if stored.Withdrawn {
		state = "withdrawn "
	}
	return table.Unfit("streams and tables share one set of names, and %[1]q is a %[2]s%[3]s: "+
		"choose another name, or free this one with DELETE /v1/%[3]ss/%[1]s?purge=true", name, state, kind)
}
