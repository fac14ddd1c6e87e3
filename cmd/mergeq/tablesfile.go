package main

import (
	"context"
	"fmt"
	"log/slog"

	"mergeq/cli"
	"mergeq/httpapi"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/table"
)

// A listedDefinition is one of a file's, decoded into the field that its Kind names.
type listedDefinition struct {
	cli.Definition
	stream table.StreamDefinition
	table  table.Definition
	// feeds is the tables that a stream lists, as it does in the answer to a GET.
	feeds []string
}

// declareFromFile declares the streams and tables of the file that --tables names. A mistake in the file stops the start.
// A table whose schema has changed, or a database that is down, does not: the server can still take writes.
func declareFromFile(ctx context.Context, svc *service.Service, path string, log *slog.Logger) error {
	if path == "" {
		return nil
	}
	definitions, err := readDefinitions(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, d := range definitions {
		err := d.declare(ctx, svc, log)
		if fault.Is(err, fault.SchemaChanged) {
			log.Warn("a table stays stopped until it is repaired, or declared with PUT", "table", d.Name, "error", err)
			continue
		}
		known := svc.Catalog.Cached(d.Name) != nil || svc.Catalog.CachedTable(d.Name) != nil
		if fault.Is(err, fault.Unavailable) && known {
			log.Warn("tables keep their last definitions until the next start", "file", path, "error", err)
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %s %q: %w", path, d.Kind, d.Name, err)
		}
	}
	warnOfUnfedTables(svc, definitions, log)
	return nil
}

// warnOfUnfedTables tells of each table that a stream lists but does not feed, since the list alone declares none.
func warnOfUnfedTables(svc *service.Service, definitions []listedDefinition, log *slog.Logger) {
	for _, d := range definitions {
		for _, name := range d.feeds {
			if t := svc.Catalog.CachedTable(name); t == nil || t.Definition.Stream != d.Name {
				log.Warn(`a stream lists a table that it does not feed: declare the table, with "stream"`, "stream", d.Name, "table", name)
			}
		}
	}
}

func (d *listedDefinition) declare(ctx context.Context, svc *service.Service, log *slog.Logger) error {
	options := admin.DeclareOptions{Routine: true}
	if d.Kind == cli.StreamKind {
		_, _, err := svc.Admin.DeclareStream(ctx, d.stream, options)
		return err
	}
	stream, _, err := svc.Admin.Declare(ctx, d.table, options)
	if err != nil {
		return err
	}
	for _, warning := range stream.Table(d.Name).Warnings() {
		log.Warn("a table is declared with a warning", "table", d.Name, "warning", warning)
	}
	return nil
}

// readDefinitions decodes each definition as the API does, so that a file gets the same errors as a request.
func readDefinitions(path string) ([]listedDefinition, error) {
	listed, err := cli.ReadDefinitions(path, cli.TableKind)
	if err != nil {
		return nil, err
	}
	definitions := make([]listedDefinition, len(listed))
	for i, d := range listed {
		definitions[i].Definition = d
		if d.Kind == cli.StreamKind {
			definitions[i].stream, definitions[i].feeds, err = httpapi.DecodeStream(d.Text)
		} else {
			definitions[i].table, err = httpapi.DecodeTable(d.Text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", d.Kind, d.Name, err)
		}
	}
	return definitions, nil
}
