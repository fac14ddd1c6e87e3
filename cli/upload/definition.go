package upload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"mergeq/client"
	"mergeq/input/fields"
	"mergeq/table"
)

// loadDefinition asks the server for as much of a table or stream as cutting JSON and reading CSV need.
func (u *upload) loadDefinition(ctx context.Context) error {
	definition, err := u.fetchTable(ctx, u.name)
	if isNotFound(err) {
		if streamErr := u.loadStream(ctx); !isNotFound(streamErr) {
			return streamErr
		}
	}
	if err != nil {
		return err
	}
	u.fields = fields.OfTable(definition)
	u.hasEnvelope = definition.Envelope != ""
	if !slices.ContainsFunc(definition.Columns, func(c table.ColumnDefinition) bool { return c.Type == table.JSON }) {
		return nil
	}
	return u.loadArrays(ctx)
}

func isNotFound(err error) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	return ok && problem.Code == client.ErrorCodeNotFound
}

func (u *upload) fetchTable(ctx context.Context, name string) (*table.Definition, error) {
	answer, err := u.client.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	definition := new(table.Definition)
	return definition, json.Unmarshal(answer.JSON, definition)
}

// loadStream loads a shared stream. Only CSV needs its tables, so a token for the stream alone can send JSON.
func (u *upload) loadStream(ctx context.Context) error {
	answer, err := u.client.Stream(ctx, u.name)
	if err != nil {
		return err
	}
	var stream table.StreamDefinition
	if err := json.Unmarshal(answer.JSON, &stream); err != nil {
		return err
	}
	u.hasEnvelope = stream.Envelope != ""
	var tables []*table.Definition
	for _, name := range answer.Value.Tables {
		definition, err := u.fetchTable(ctx, name)
		if err != nil {
			u.fields = fields.Set{Err: fmt.Errorf("the definition of the table %s is not to be had (%w)", name, err)}
			return nil
		}
		tables = append(tables, definition)
	}
	u.fields = fields.OfStream(&stream, tables)
	return nil
}

// loadArrays asks which json columns are arrays in the database, since their CSV cells may hold {a,b}.
func (u *upload) loadArrays(ctx context.Context) error {
	answer, err := u.client.Arrays(ctx, u.name)
	if _, refused := errors.AsType[*client.Problem](err); refused {
		return nil // An older server has no such route. Then cells must hold JSON, and any other is refused.
	}
	if err != nil {
		return err
	}
	u.options.Arrays = map[string]table.Type{}
	for column, element := range answer.Value.Arrays {
		u.options.Arrays[column] = table.Type(element)
	}
	return nil
}
