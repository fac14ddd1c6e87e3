package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"

	"mergeq/httpapi"
	"mergeq/service"
	"mergeq/service/fault"
	"mergeq/table"
)

// declareFromFile declares the tables of a file that has the shape of GET /v1/tables.
func declareFromFile(ctx context.Context, svc *service.Service, path string, log *slog.Logger) error {
	if path == "" {
		return nil
	}
	definitions, err := readTables(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, d := range definitions {
		_, _, err := svc.Declare.Declare(ctx, d, false)
		if fault.Is(err, fault.Unavailable) && svc.Catalog.Cached(d.Name) != nil {
			log.Warn("tables keep their last definitions until the next start", "file", path, "error", err)
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: table %q: %w", path, d.Name, err)
		}
	}
	return nil
}

func readTables(path string) ([]table.Definition, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, err = yaml.YAMLToJSON(bytes.TrimPrefix(text, []byte("\ufeff"))); err != nil {
		return nil, err
	}
	var file struct {
		Tables []table.Definition `json:"tables"`
	}
	err = json.Unmarshal(text, &file, json.RejectUnknownMembers(true))
	if unfit, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, errors.New(httpapi.Explain(unfit))
	}
	if err == nil && len(file.Tables) == 0 {
		err = errors.New(`the file lists no "tables"`)
	}
	return file.Tables, err
}
