package postgres

import (
	"math"

	"mergeq/database/backend"

	"github.com/go-json-experiment/json"

	"mergeq/table"
)

// describeFields follows each column's type through domains and one array, to its base.
// It finds out how citext folds by trying character codes, as no letter beyond ASCII is in every encoding.
const describeFields = `
	WITH RECURSIVE chain (attnum, type, modifier, in_array, type_default) AS (
		SELECT attnum, atttypid, atttypmod, false, NULL::text COLLATE "C" FROM pg_attribute
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod),
			in_array OR typtype <> 'd', coalesce(type_default, CASE WHEN NOT in_array THEN typdefault END)
		FROM chain JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A' AND typlen = -1 AND typname LIKE '\_%'
	)
	SELECT attname, format_type(t.oid, -1), typname, modifier, in_array,
		(SELECT json_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum WHERE enumtypid = t.oid),
		CASE WHEN NOT collisdeterministic THEN 'unknown' WHEN typname <> 'citext' THEN ''
			WHEN getdatabaseencoding() <> 'UTF8' AND pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) > 1 THEN 'unknown'
			WHEN EXISTS (SELECT FROM generate_series(192, 255) code WHERE lower(chr(code) COLLATE "default") <> chr(code)) THEN 'unicode'
			ELSE 'ascii' END,
		coalesce((SELECT min(nspname::text) FROM pg_operator JOIN pg_namespace n ON n.oid = oprnamespace
			WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid AND t.typnamespace <> 'pg_catalog'::regnamespace), ''),
		attnotnull, coalesce(pg_get_expr(adbin, adrelid), type_default, ''), attgenerated <> '' OR attidentity = 'a', attidentity <> ''
	FROM chain JOIN pg_type t ON t.oid = type
	JOIN pg_attribute a ON attrelid = $1::regclass AND a.attnum = chain.attnum
	LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = a.attnum
	LEFT JOIN pg_collation c ON c.oid = attcollation
	WHERE typtype <> 'd' AND NOT (typcategory = 'A' AND typlen = -1 AND typname LIKE '\_%')
	ORDER BY a.attnum`

var baseTypes = map[string]table.Field{
	"int2": {Type: table.Int, Bits: 16}, "int4": {Type: table.Int, Bits: 32}, "int8": {Type: table.Int},
	"float4": {Type: table.Float, Bits: 32}, "float8": {Type: table.Float}, "numeric": {Type: table.Decimal},
	"text": {Type: table.Text}, "varchar": {Type: table.Text}, "citext": {Type: table.Text}, "bpchar": {Type: table.Text, Padded: true},
	"timestamp": {Type: table.Timestamp}, "timestamptz": {Type: table.Timestamp}, "date": {Type: table.Date},
	"json": {Type: table.JSON}, "jsonb": {Type: table.JSON},
	"bool": {Type: table.Bool}, "uuid": {Type: table.UUID}, "bytea": {Type: table.Bytes},
}

var networks = map[string]table.Network{"inet": table.Inet, "cidr": table.CIDR, "macaddr": table.MACAddr}

// columnTypes are the types of the columns that mergeq creates.
var columnTypes = map[table.Type]string{
	table.Text: "text", table.Int: "bigint", table.Float: "double precision", table.Decimal: "numeric", table.Bool: "boolean",
	table.Timestamp: "timestamptz", table.Date: "date", table.UUID: "uuid", table.JSON: "jsonb", table.Bytes: "bytea",
}

func scanField(row backend.Scanner) (table.Field, error) {
	var (
		column        table.Field
		sqlName, name string
		modifier      int
		isArray       bool
		labels        []byte
		folding       table.Folding
		operators     string
	)
	err := row.Scan(&column.Name, &sqlName, &name, &modifier, &isArray, &labels, &folding, &operators,
		&column.NotNull, &column.Default, &column.Generated, &column.Identity)
	f, known := baseTypes[name]
	if !known {
		f = table.Field{Type: table.Text, Opaque: labels == nil}
	}
	if err == nil && labels != nil {
		err = json.Unmarshal(labels, &f.Labels)
	}
	f.SQL, f.Folding, f.OperatorSchema = sqlName, folding, operators
	if !isArray {
		f.Network = networks[sqlName]
	}
	if known && modifier >= 0 {
		applyModifier(&f, modifier)
	}
	if isArray {
		f = table.Field{Type: table.JSON, SQL: sqlName + "[]", Element: new(f)}
	}
	f.Name, f.NotNull, f.Default, f.Generated, f.Identity = column.Name, column.NotNull, column.Default, column.Generated, column.Identity
	return f, err
}

// applyModifier unpacks the numbers in a type's parentheses.
func applyModifier(f *table.Field, modifier int) {
	const header = 4
	switch f.Type {
	case table.Text:
		f.Length = modifier - header
	case table.Decimal:
		// The scale is a signed number of 11 bits.
		f.Precision, f.Scale = (modifier-header)>>16, ((modifier-header)&0x7ff^0x400)-0x400
	case table.Timestamp:
		f.Tick = int64(math.Pow10(6 - modifier))
	}
}
