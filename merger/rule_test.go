package merger

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// namesIn returns the first group of each match of a pattern, without repeats.
func namesIn(text, pattern string) []table.RuleName {
	var names []table.RuleName
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		if name := table.RuleName(match[1]); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func TestEveryRuleIsDocumentedAndHasACase(t *testing.T) {
	const inDefinition = `"merge": ?"(\w+)"`

	enum := regexp.MustCompile(`(?s)\n +merge:\s.*?enum: \[(.*?)\]`).FindStringSubmatch(readText(t, "../httpapi/openapi.yaml"))
	require.NotNil(t, enum)
	assert.Equal(t, Rules.Names(), namesIn(enum[1], `(\w+)`), "httpapi/openapi.yaml")

	_, section, _ := strings.Cut(readText(t, "../docs/reference/merging.md"), "\n## Rules\n")
	section, _, _ = strings.Cut(section, "\n## ")
	assert.Equal(t, Rules.Names(), namesIn(section, inDefinition), "the table of rules in docs/reference/merging.md")

	withCases := namesIn(readText(t, "testdata/rules.txt"), inDefinition)
	assert.ElementsMatch(t, Rules.Names(), append(withCases, Rules.Default), "testdata/rules.txt")
}

// planMerge calls a rule's functions without checking that they are there.
func TestEveryRuleCanFoldWhatItAccepts(t *testing.T) {
	types := []table.Type{
		table.Text, table.Int, table.Float, table.Decimal, table.Bool,
		table.Timestamp, table.Date, table.UUID, table.JSON, table.Bytes,
	}
	for _, r := range rules {
		if !r.NeedsStored {
			assert.True(t, r.fold == nil && r.newDocument == nil, "%s has a fold that never runs", r.Name)
			continue
		}
		assert.Equal(t, r.KeepsState, r.openSketch != nil, r.Name)
		assert.False(t, r.StoresNull, "%s would be given a null to fold", r.Name)
		for _, columnType := range types {
			accepted := r.Accepts == nil || r.Accepts(&table.Field{Type: columnType})
			hasDocument := columnType == table.JSON && r.newDocument != nil
			assert.True(t, !accepted || hasDocument || r.fold != nil || r.openSketch != nil, "%s has no fold for %s", r.Name, columnType)
		}
	}
}

// bindColumn binds a table that has the key k, a column n to use as a version, and the given column.
func bindColumn(field table.Field, column table.ColumnDefinition) (*table.Table, error) {
	field.Name = "c"
	column.Name = "c"
	shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{
		{Name: "k", Type: table.Int}, {Name: "n", Type: table.Int}, field,
	}}
	d := table.Definition{Ops: []table.Op{table.Merge}, Columns: []table.ColumnDefinition{{Name: "n", Merge: "max"}, column}}
	return Bind(d, shape)
}

func TestRefusalsNameTheRulesThatWouldWork(t *testing.T) {
	for want, column := range map[string]table.ColumnDefinition{
		`cannot have that limit: it is a positive number, for "append"`:                 {Merge: "union", Limit: 3},
		`cannot have a version: only "last", "coalesce" and "patch" ignore late writes`: {Merge: "sum", Version: "n"},
		`is of type jsonb, which cannot merge by "max"`:                                 {Merge: "max"},
		`has the unknown rule "mean": the rules are ["last" "coalesce" "first" "sum"`:   {Merge: "mean"},
	} {
		_, err := bindColumn(table.Field{Type: table.JSON, SQL: "jsonb"}, column)
		assert.ErrorContains(t, err, `column "c" `+want)
	}
}

func TestRulesSayWhatSwappingOrRepeatingWritesDoes(t *testing.T) {
	for _, c := range []struct {
		rule                      table.RuleName
		field                     table.Field
		orderMatters, countsTwice bool
	}{
		{rule: "last", field: table.Field{Type: table.Int}, orderMatters: true},
		{rule: "coalesce", field: table.Field{Type: table.Int}, orderMatters: true},
		{rule: "first", field: table.Field{Type: table.Int}, orderMatters: true},
		{rule: "sum", field: table.Field{Type: table.Int}, countsTwice: true},
		{rule: "sum", field: table.Field{Type: table.Int, Default: "0"}, countsTwice: true},
		{rule: "sum", field: table.Field{Type: table.Int, Default: "5"}, orderMatters: true, countsTwice: true},
		{rule: "sum", field: table.Field{Type: table.Float}, orderMatters: true, countsTwice: true},
		{rule: "min", field: table.Field{Type: table.Text}},
		{rule: "min", field: table.Field{Type: table.Int, Default: "0"}, orderMatters: true},
		{rule: "max", field: table.Field{Type: table.Float}},
		{rule: "max", field: table.Field{Type: table.Int, Default: "0"}, orderMatters: true},
		{rule: "append", field: table.Field{Type: table.JSON}, orderMatters: true, countsTwice: true},
		{rule: "union", field: table.Field{Type: table.JSON}, orderMatters: true},
		{rule: "patch", field: table.Field{Type: table.JSON}, orderMatters: true},
	} {
		bound, err := bindColumn(c.field, table.ColumnDefinition{Merge: c.rule})
		require.NoError(t, err)
		assert.Equal(t, c.orderMatters, bound.OrderMatters(), "%s of %s, default %q", c.rule, c.field.Type, c.field.Default)
		assert.Equal(t, c.countsTwice, slices.Contains(bound.CountTwice(), "c"), c.rule)
	}
}
