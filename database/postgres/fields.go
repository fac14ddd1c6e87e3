package postgres

import (
	"math"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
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
		FROM chain JOIN pg_type ON oid = type WHERE typtype = 'd' OR (typcategory = 'A' AND typlen = -1 AND typname LIKE '\_%')
	)
	SELECT attname, format_type(t.oid, -1), typname, modifier, in_array,
		(SELECT json_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum WHERE enumtypid = t.oid),
		CASE WHEN NOT collisdeterministic THEN 'unknown' WHEN typname <> 'citext' THEN ''
			WHEN getdatabaseencoding() <> 'UTF8'
				AND pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) > 1 THEN 'unknown'
			WHEN EXISTS (SELECT FROM generate_series(192, 255) code WHERE lower(chr(code) COLLATE "default") <> chr(code))
				THEN 'unicode'
			ELSE 'ascii' END,
		coalesce((SELECT min(nspname::text) FROM pg_operator JOIN pg_namespace n ON n.oid = oprnamespace
			WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid AND t.typnamespace <> 'pg_catalog'::regnamespace), ''),
		attnotnull, coalesce(pg_get_expr(adbin, adrelid), type_default, ''),
		attgenerated <> '' OR attidentity = 'a', attidentity <> ''
	FROM chain JOIN pg_type t ON t.oid = type
	JOIN pg_attribute a ON attrelid = $1::regclass AND a.attnum = chain.attnum
	LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = a.attnum
	LEFT JOIN pg_collation c ON c.oid = attcollation
	WHERE typtype <> 'd' AND NOT (typcategory = 'A' AND typlen = -1 AND typname LIKE '\_%')
	ORDER BY a.attnum`

// baseTypes are by the name in pg_type. Any other type is an enum, or opaque.
var baseTypes = map[string]table.Field{
	"int2": {Type: table.Int, Bits: 16}, "int4": {Type: table.Int, Bits: 32}, "int8": {Type: table.Int},
	"float4": {Type: table.Float, Bits: 32}, "float8": {Type: table.Float}, "numeric": {Type: table.Decimal},
	"text": {Type: table.Text}, "varchar": {Type: table.Text}, "citext": {Type: table.Text},
	"bpchar":    {Type: table.Text, Padded: true},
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

// A baseType is the type of a column, or of its items if it is an array, as describeFields gives it.
type baseType struct {
	// sqlName is as in a cast, and name as in pg_type.
	sqlName, name string
	// modifier packs the numbers in the type's parentheses, and is negative if there are none.
	modifier int
	// labels is a JSON array for an enum, or else nil.
	labels         []byte
	folding        table.Folding
	operatorSchema string
}

func scanField(row backend.Scanner) (table.Field, error) {
	var f table.Field
	var base baseType
	var isArray bool
	err := row.Scan(&f.Name, &base.sqlName, &base.name, &base.modifier, &isArray, &base.labels, &base.folding,
		&base.operatorSchema, &f.NotNull, &f.Default, &f.Generated, &f.Identity)
	if err != nil {
		return table.Field{}, err
	}
	typed := &f
	if isArray {
		f.Type = table.JSON
		f.SQL = base.sqlName + "[]"
		f.Element = new(table.Field)
		typed = f.Element
	} else {
		f.Network = networks[base.sqlName]
	}
	if err := base.applyTo(typed); err != nil {
		return table.Field{}, err
	}
	return f, nil
}

// applyTo sets what a field's type says of it.
func (b *baseType) applyTo(f *table.Field) error {
	f.SQL = b.sqlName
	f.Folding = b.folding
	f.OperatorSchema = b.operatorSchema
	if known, ok := baseTypes[b.name]; ok {
		f.Type = known.Type
		f.Bits = known.Bits
		f.Padded = known.Padded
		f.HoldsInfinity = known.Type == table.Timestamp || known.Type == table.Date
		applyModifier(f, b.modifier)
	} else {
		f.Type = table.Text
		f.Opaque = b.labels == nil
	}
	if b.labels == nil {
		return nil
	}
	return json.Unmarshal(b.labels, &f.Labels)
}

// applyModifier unpacks the numbers in a type's parentheses.
func applyModifier(f *table.Field, modifier int) {
	if modifier < 0 {
		return
	}
	const headerBytes = 4 // The database adds the size of a value's header to some modifiers.
	switch f.Type {
	case table.Text:
		f.Length = modifier - headerBytes
	case table.Decimal:
		const scaleMask, scaleSign = 0x7ff, 0x400 // The scale is a signed number of 11 bits.
		packed := modifier - headerBytes
		f.Precision = packed >> 16
		f.Scale = ((packed & scaleMask) ^ scaleSign) - scaleSign
	case table.Timestamp:
		f.Tick = int64(math.Pow10(6 - modifier))
	}
}
