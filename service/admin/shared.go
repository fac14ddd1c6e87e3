package admin

// A shared stream's declaration holds those of its tables. So a table joins, changes and leaves in a
// transaction on its stream, which gives the stream a new revision, and writes the table's own entry too.

import (
	"context"
	"slices"
	"strings"

	"mergeq/database"
	"mergeq/internal/plural"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// maxTables is how many tables one stream may feed. Each batch stores them all in one transaction.
const maxTables = 32

// planStream resolves a change to a shared stream's own fields.
func (c *change) planStream(definition *table.StreamDefinition) error {
	if err := checkNameForStream(&c.stored, definition.Name); err != nil {
		return err
	}
	if c.options.Limited {
		if err := checkNoNewTopic(&c.stored, definition); err != nil {
			return err
		}
	}
	// A withdrawn stream still has its checkpoint and its ids, which are of the same log.
	if !c.stored.Purged {
		if err := checkSameLog(c.stored.Stream, definition); err != nil {
			return err
		}
		var err error
		definition, err = keepDefaultWindow(&c.stored, *definition)
		if err != nil {
			return err
		}
	}
	c.resolved = database.Declaration{Stream: definition, Tables: c.stored.Tables}
	return nil
}

// keepDefaultWindow returns next without its dedup window, if that only repeats the default that is in force.
// A GET shows that window, and sending the answer back must not stop it from growing for a later table.
func keepDefaultWindow(stored *database.Declaration, next table.StreamDefinition) (*table.StreamDefinition, error) {
	router, err := catalog.Bind(stored)
	if err != nil {
		return nil, err
	}
	if stored.Stream.DedupWindow == 0 && next.DedupWindow == router.DedupWindow {
		next.DedupWindow = 0
	}
	return &next, nil
}

// partitionType returns the type of the partition_by value that the stream is to remember. It refuses to change that
// type: the same value could then go to another partition, and a copy of a write could get another id.
func (c *change) partitionType() (table.PartitionType, error) {
	var none table.PartitionType
	stored, next := c.stored.PartitionType, c.next.PartitionType()
	switch {
	case c.stored.Purged || stored == none:
		return next, nil
	case next == none || next == stored:
		return stored, nil
	}
	return none, table.Unfit("the stream is partitioned by %q, which its tables have read as %s, and its ids and partitions depend on that: "+
		"give the key column the type, scale, collation and epoch that theirs had, or declare another stream, or purge this one first",
		c.next.PartitionBy, stored.Type)
}

// checkSameLog returns an error if next would find a write in another place than stored does.
func checkSameLog(stored, next *table.StreamDefinition) error {
	const cure = "declare another stream instead, or purge this one first"
	switch {
	case stored.Topic != next.Topic:
		return table.Unfit(`the stream's "topic" is %q and never changes: %s`, stored.Topic, cure)
	case stored.Partitions != next.Partitions:
		return table.Unfit("the stream has %s, which never changes: %s", plural.Count(stored.Partitions, "partition"), cure)
	case stored.PartitionBy != next.PartitionBy:
		return table.Unfit(`the stream's "partition_by" is %q and never changes: %s`, stored.PartitionBy, cure)
	}
	return nil
}

// planFed is the planFunc for a table that the transaction's stream feeds.
func (r tableRequest) planFed(ctx context.Context, tx *database.Tx, c *change) error {
	if err := checkIsStream(&c.stored, tx.Name); err != nil {
		return err
	}
	name := r.definition.Name
	others := withoutTable(c.stored.Tables, name)
	if len(others) >= maxTables {
		return table.Unfit("the stream %q feeds %d tables, which is the most: withdraw one, or use another stream", tx.Name, maxTables)
	}

	var err error
	c.tableName, err = tx.LockName(ctx, name)
	if err != nil {
		return err
	}
	stored, err := c.tableName.Declaration()
	if err != nil {
		return err
	}
	c.table, err = planTable(ctx, tx, stored, r)
	if err != nil {
		return err
	}
	if err := checkOwnTarget(others, c.table.resolved.Shape); err != nil {
		return err
	}

	tables := slices.Concat(others, []database.FedTable{c.fedTable()})
	slices.SortFunc(tables, func(a, b database.FedTable) int { return strings.Compare(a.Definition.Name, b.Definition.Name) })
	c.resolved = database.Declaration{Stream: c.stored.Stream, Tables: tables}
	return nil
}

// fedTable returns the change's table as its stream is to hold it.
func (c *change) fedTable() database.FedTable {
	resolved := database.ResolvedTable{Definition: c.table.resolved.Definition, Shape: c.table.resolved.Shape}
	before := c.stored.Table(resolved.Definition.Name)
	if before == nil {
		return database.FedTable{ResolvedTable: resolved, Joined: c.entry.Generation}
	}
	fed := database.FedTable{ResolvedTable: resolved, Joined: before.Joined, First: before.First}
	if fed.First == nil && before.Definition.Revision() != resolved.Definition.Revision() {
		fed.First = &before.ResolvedTable
	}
	return fed
}

// checkOwnTarget returns an error if another table of a stream has the same target. A batch loads and
// stores each table's rows by themselves, so one would overwrite what the other had merged.
func checkOwnTarget(others []database.FedTable, target *table.Shape) error {
	if slices.ContainsFunc(others, func(t database.FedTable) bool { return t.Shape.QuotedName == target.QuotedName }) {
		return table.Unfit(`another table of the stream has the target %s: add the columns to that table, or choose another "target"`,
			target.QuotedName)
	}
	return nil
}

func withoutTable(tables []database.FedTable, name string) []database.FedTable {
	return slices.DeleteFunc(slices.Clone(tables), func(t database.FedTable) bool { return t.Definition.Name == name })
}

// join gives a table that is joining its stream a start in the checkpoint.
func (s *Service) join(ctx context.Context, tx *database.Tx, c *change) error {
	stream, err := s.catalog.FromEntry(&tx.Entry)
	if err != nil {
		return err
	}
	joining := joiner{table: c.table.next, newTarget: c.table.newTarget, force: c.options.Force}
	if err := s.startTable(ctx, tx, stream, joining); err != nil {
		return err
	}
	return erasePredecessor(ctx, tx, c.table)
}

// erasePredecessor erases the remembered deletes and the rejects that a withdrawn table has left under a joining
// table's name, unless that table goes on where it stopped. They would keep writes from rows that they were never about.
func erasePredecessor(ctx context.Context, tx *database.Tx, c *tableChange) error {
	if c.stored.Purged {
		return nil
	}
	resumes, err := resumesRows(ctx, tx, c)
	if err != nil || resumes {
		return err
	}
	for {
		done, err := tx.EraseTable(ctx, c.next.Name, erasePage)
		if err != nil || done {
			return err
		}
	}
}

// resumesRows reports whether a withdrawn table is joining again with the rows that it had.
// It is not if it has another target, or one that was dropped, or one that was emptied to be filled anew.
func resumesRows(ctx context.Context, tx *database.Tx, c *tableChange) (bool, error) {
	if c.newTarget || !hasTarget(&c.stored, c.resolved.Shape) {
		return false, nil
	}
	fills := func(at database.PartitionCheckpoint) bool { return !at.Tables[c.next.Name].Fill.Empty() }
	if !slices.ContainsFunc(tx.Checkpoint.Partitions, fills) {
		return true, nil
	}
	return tx.HasRows(ctx, c.next)
}

// leave withdraws a table from a shared stream, if it is not already. With force it goes without
// the writes that are queued. Its rows stay, and so does all that the stream's ledger holds.
func (s *Service) leave(ctx context.Context, streamName, name string, force bool) error {
	return s.alterFed(ctx, streamName, name, func(ctx context.Context, tx *database.Tx, declaration *database.Declaration) error {
		if declaration.Withdrawn {
			return checkpoint.ErrRollBack
		}
		declaration.Withdrawn = true
		return s.removeTable(ctx, tx, name, force)
	})
}

// purgeFed withdraws a table from a shared stream, and erases what is the table's alone in the
// stream's ledger, a page in each transaction. The last one frees the name, so no new table can meet the rest.
func (s *Service) purgeFed(ctx context.Context, streamName, name string, force bool) error {
	if err := s.leave(ctx, streamName, name, force); err != nil {
		return err
	}
	done := false
	for !done {
		err := s.alterFed(ctx, streamName, name, func(ctx context.Context, tx *database.Tx, declaration *database.Declaration) (err error) {
			if !declaration.Withdrawn {
				return errDeclaredAgain
			}
			done, err = tx.EraseTable(ctx, name, erasePage)
			if done {
				declaration.Purged = true
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// alterFed runs a transaction on a stream, and stores the changes that fn makes to the declaration of a table that it feeds or fed.
func (s *Service) alterFed(
	ctx context.Context, streamName, name string, fn func(context.Context, *database.Tx, *database.Declaration) error,
) error {
	// Service.alter's checks do not apply. If the table has left already, its stream may have been purged, and the
	// stream's name been given to something else.
	return s.transactOnEntry(ctx, streamName, func(ctx context.Context, tx *database.Tx, _ database.Declaration) error {
		entry, err := tx.LockName(ctx, name)
		if err != nil {
			return err
		}
		declaration, err := entry.Declaration()
		if err != nil {
			return err
		}
		if declaration.FedBy() != streamName {
			return errDeclaredAgain
		}
		if err := fn(ctx, tx, &declaration); err != nil {
			return err
		}
		return entry.Declare(ctx, declaration)
	})
}

// removeTable takes a table out of the transaction's stream.
func (s *Service) removeTable(ctx context.Context, tx *database.Tx, name string, force bool) error {
	stream, err := tx.Declaration()
	if err != nil {
		return err
	}
	if !force && !stream.Foreign() { // A foreign topic keeps its records, and may never be quiet.
		if err := s.checkNoBacklog(ctx, tx, &stream); err != nil {
			return err
		}
	}
	forgetTable(&tx.Checkpoint, name)
	next := stream
	next.Tables = withoutTable(stream.Tables, name)
	return redeclare(ctx, tx, stream, next)
}

// checkFeedsNone returns an error if a shared stream still has tables.
func checkFeedsNone(stream *database.Declaration) error {
	if len(stream.Tables) == 0 {
		return nil
	}
	var names []string
	for _, t := range stream.Tables {
		names = append(names, t.Definition.Name)
	}
	return fault.New(fault.Backlog, "the stream still feeds %s: withdraw each first, with DELETE /v1/tables/{table}", strings.Join(names, ", "))
}
