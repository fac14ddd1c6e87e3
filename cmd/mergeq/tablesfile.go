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

// declareFromFile declares the tables of the file that --tables names. A mistake in the file stops the start.
// A table whose schema has changed, or a database that is down, does not: the server can still take writes.
func declareFromFile(ctx context.Context, svc *service.Service, path string, log *slog.Logger) error {
	if path == "" {
		return nil
	}
	definitions, err := readTables(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, d := range definitions {
		stream, _, err := svc.Admin.Declare(ctx, d, admin.DeclareOptions{Routine: true})
		if fault.Is(err, fault.SchemaChanged) {
			log.Warn("a table stays stopped until it is repaired, or declared with PUT", "table", d.Name, "error", err)
			continue
		}
		if fault.Is(err, fault.Unavailable) && svc.Catalog.Cached(d.Name) != nil {
			log.Warn("tables keep their last definitions until the next start", "file", path, "error", err)
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: table %q: %w", path, d.Name, err)
		}
		for _, warning := range stream.Own().Warnings() {
			log.Warn("a table is declared with a warning", "table", d.Name, "warning", warning)
		}
	}
	return nil
}

// readTables decodes each definition as the API does, so that a file gets the same errors as a request.
func readTables(path string) ([]table.Definition, error) {
	listed, err := cli.ReadDefinitions(path, cli.TableKind)
	if err != nil {
		return nil, err
	}
	definitions := make([]table.Definition, len(listed))
	for i, d := range listed {
		if err := httpapi.DecodeSettings(d.Text, &definitions[i], fault.InvalidDefinition); err != nil {
			return nil, fmt.Errorf("table %q: %w", d.Name, err)
		}
	}
	return definitions, nil
}
