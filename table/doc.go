// Package table says what a table is, and turns JSON into typed writes to it. It does no I/O.
//
// # Definitions
//
// A Definition is what a user declares, and a Shape is what the database has. Bind checks one against the other
// and returns a Table, which never changes. When either side changes, the table is bound again.
//
//	definition.go, literal.go   Definition, its checks, and the JSON values that it can hold
//	settings.go, autoupdate.go  the settings of a stream, whether it is a table's own or shared
//	dedupwindow.go              the default of "dedup_window", which depends on the tables' periods
//	shape.go, field.go          Shape, and Field, which is one of its columns
//	spelling.go                 how SQLite rows hold times and UUIDs
//	bind.go, table.go           Bind, and the Table and Columns that it returns
//	rule.go, state.go           what a table knows of merge rules, which are in package merger, and their state columns
//	change.go                   binding again, and whether queued writes keep their meaning
//	revision.go                 the hash of that meaning, which each record carries
//
// # Values and keys
//
// A Value is parsed by its Field, and rounded to what that column can hold. So a value that was
// decoded survives a trip through the database unchanged.
//
//	value.go                        Value, Row and Changes
//	parse.go, format.go             from text to a Value and back, by type
//	number.go, time.go, network.go  the types that need more than a few lines
//	jsoncolumn.go, compact.go       JSON columns and database arrays, and the one form in which JSON is stored
//	key.go, sort.go                 the canonical key, which is equal for writes to one row, and sorting by it
//	collation.go                    keys that stay provisional until the caller asks the database about them
//	projection.go                   the columns that a reader has chosen
//
// # Decoding
//
// A Decoder reads JSON objects into Writes. It does not copy: a Write points into the text that it came from, and must
// not outlive it. A JSON library checks the syntax of each write once: at intake, or in the update if another
// producer queued it. After that only the ends of values are looked for.
//
//	decoder.go, write.go      Decoder, and the Write, WriteError and Memory that it fills in
//	sequence.go, envelope.go  finding each write in a text
//	builder.go                the checks on a write, which both decoders share
//	redact.go                 the cause of a fault, without the write's values
//	json.go, skip.go          reading JSON with the library, and passing over JSON that it has checked
//	unconverted.go            the invalid writes that stand for bad rows of CSV
//	keysin.go                 reading the keys of writes that were rejected
//
// # Streams
//
// A Router binds a stream to its tables. Its RoutedDecoder finds the paths of all the tables in one pass over a write,
// and then a mapper for each table makes that table's Write. A table whose writes simply name its columns
// is not mapped, and is read by its Decoder alone.
//
//	stream.go, router.go  StreamDefinition and Router
//	path.go, route.go     paths into a write, and the ones that each table reads
//	routed.go, mapper.go  RoutedDecoder and its mappers
//	where.go              a table's filter
//	source.go, bucket.go  where a column's value comes from, and periods of time
//	partition.go, id.go   a write's partition, and its canonical id
//
// # Stored formats
//
// No release may change the canonical key (key.go), its partition (partition.go), the canonical id (id.go),
// the revision of a definition (revision.go), or the JSON of a Definition and of a Shape.
package table
