// Package fields lists the fields that a stream reads from its writes, so that CSV headings can name them
// and people's spellings of their values can be converted. For a table that maps nothing, they are its columns.
package fields

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/table"
)

// A Set is the fields that one stream reads.
type Set struct {
	// Definition has a column for each field, with the type that its value is read as.
	Definition *table.Definition
	// Open is set if a write may have other fields too.
	Open bool
	// Rejects is set if invalid writes are queued, to become rejects.
	Rejects bool
	// Err is why a flat row of text cannot stand for one of the stream's writes, or nil.
	Err error
	// unconverted names a field that one column reads as a number, and that counts as text for another use.
	unconverted string
}

// anyType is the type of a field that is only counted, until OfStream has seen all that read it.
const anyType table.Type = ""

// CheckSpelling returns why options cannot be honoured, or nil. Left unconverted, 1.234 would be read with a decimal point.
func (s Set) CheckSpelling(options spelling.Options) error {
	if options.Decimal == spelling.Comma && s.unconverted != "" {
		return fmt.Errorf("the field %.80q is read both as a number and as it was sent", s.unconverted)
	}
	return s.Err
}

// ReadCSV returns a reader of CSV whose headings name the fields. It fails if rows cannot stand for the stream's writes.
func (s Set) ReadCSV(text io.Reader, options sheet.Options) (io.Reader, error) {
	if err := s.CheckSpelling(options.Options); err != nil {
		return nil, fmt.Errorf("CSV cannot be read here, since %w: send JSON", err)
	}
	options.OtherFields = s.Open
	options.KeepBadRows = s.Rejects
	return sheet.NewReader(text, s.Definition, options), nil
}

// OfRouter returns the fields of a stream that is bound to its tables.
func OfRouter(router *table.Router) Set {
	tables := make([]*table.Definition, len(router.Tables))
	for i, t := range router.Tables {
		tables[i] = &t.Definition
	}
	if !router.IsShared() {
		return OfTable(tables[0])
	}
	return OfStream(&router.StreamDefinition, tables)
}

// OfTable returns the fields of a table that has its own stream.
func OfTable(d *table.Definition) Set {
	open := d.UnknownFields == table.Ignore
	if len(d.ID) == 0 && len(d.Where) == 0 && !slices.ContainsFunc(d.Columns, isMapped) {
		return Set{Definition: d, Open: open, Rejects: d.OnInvalid == table.Reject}
	}
	set := OfStream(&table.StreamDefinition{Name: d.Name, StreamSettings: d.StreamSettings}, []*table.Definition{d})
	set.Open = open
	return set
}

// OfStream returns the fields of a shared stream.
func OfStream(stream *table.StreamDefinition, tables []*table.Definition) Set {
	set := Set{Definition: &table.Definition{Name: stream.Name}, Open: true, Rejects: stream.OnInvalid == table.Reject}
	// Ids and filters compare values as they were sent, so their fields count as text, which is never converted.
	for _, path := range stream.ID {
		set.addPath(path, table.ColumnDefinition{Type: table.Text})
	}
	for _, d := range tables {
		for _, path := range slices.Sorted(maps.Keys(d.Where)) {
			set.addFilter(path, d.Where[path])
		}
		for _, column := range d.Columns {
			set.addColumn(column)
		}
	}
	for i := range set.Definition.Columns {
		field := &set.Definition.Columns[i]
		field.Type = cmp.Or(field.Type, table.Text)
	}
	return set
}

// isMapped reports whether a column reads anything but the field with its own name and type.
func isMapped(c table.ColumnDefinition) bool {
	return c.From != "" || c.Value != "" || c.Default != "" || typeOfField(c) != c.Type || c.Merge == "count"
}

// typeOfField returns the type of the value that a column reads. It is text where that is not the column's own.
func typeOfField(c table.ColumnDefinition) table.Type {
	if c.Merge == "count" {
		return anyType
	}
	takesTimeOrDate := c.Bucket != "" && c.Type == table.Date
	if c.Merge == "distinct" || takesTimeOrDate {
		return table.Text
	}
	return c.Type
}

func (s *Set) addColumn(c table.ColumnDefinition) {
	field := table.ColumnDefinition{Name: c.Name, Type: typeOfField(c), Epoch: c.Epoch}
	switch {
	case c.Value != "", c.From == table.QueuedAt, c.Merge == "count" && c.From == "":
		// It reads no field.
	case c.From == "":
		s.add(field)
	default:
		s.addPath(c.From, field)
	}
}

// addFilter adds the field of a "where". A cell is always text, so it could never equal a value of another type.
func (s *Set) addFilter(path string, wanted table.Literal) {
	s.addPath(path, table.ColumnDefinition{Type: table.Text})
	var one string
	var list []string
	if json.Unmarshal([]byte(wanted), &one) != nil && json.Unmarshal([]byte(wanted), &list) != nil {
		s.Err = cmp.Or(s.Err, fmt.Errorf(`"where" compares the field %.80q with a value that is not text`, path))
	}
}

func (s *Set) addPath(path string, field table.ColumnDefinition) {
	if strings.Contains(path, ".") || strings.HasPrefix(path, "/") {
		s.Err = cmp.Or(s.Err, fmt.Errorf("the path %.80q leads to a nested field", path))
		return
	}
	field.Name = path
	s.add(field)
}

// add adds a field, or reconciles this way of reading it with the others.
func (s *Set) add(field table.ColumnDefinition) {
	i := slices.IndexFunc(s.Definition.Columns, func(known table.ColumnDefinition) bool { return known.Name == field.Name })
	if i < 0 {
		s.Definition.Columns = append(s.Definition.Columns, field)
		return
	}
	known := &s.Definition.Columns[i]
	switch {
	case field.Type == anyType, known.Type == field.Type && known.Epoch == field.Epoch:
		// It asks for nothing new.
	case known.Type == anyType:
		*known = field
	case known.Type.IsNumber() && field.Type.IsNumber():
		known.Type = table.Decimal // All numbers have the same plain form, so one type serves both columns.
	default:
		// The columns disagree, so the field is passed on as it was sent.
		if known.Type.IsNumber() || field.Type.IsNumber() {
			s.unconverted = field.Name
		}
		*known = table.ColumnDefinition{Name: field.Name, Type: table.Text}
	}
}
