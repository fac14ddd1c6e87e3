package table

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// A Folding is which different texts a database holds equal.
type Folding string

// The kinds of Folding.
const (
	// FoldASCII and FoldUnicode ignore the case of those letters.
	FoldASCII   Folding = "ascii"
	FoldUnicode Folding = "unicode"
	// FoldSpaces ignores trailing spaces. Unlike a Padded field, the column stores them.
	FoldSpaces Folding = "spaces"
	// FoldCollated is a collation whose equality the database must be asked about. See collation.go.
	FoldCollated Folding = "collated"
	// FoldUnknown is a collation whose equality mergeq cannot reproduce.
	FoldUnknown Folding = "unknown"
)

// A Field is a column as the database has it. The zero of each limit means none.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// SQL is the database's own name for the type, without length or domain.
	SQL string `json:"sql"`
	// Holds lists other types that a definition may give the field, where the database's types are few.
	Holds []Type `json:"holds,omitempty"`

	// Bits is the width of an int or float that is narrower than 64.
	Bits int `json:"bits,omitzero"`
	// Unsigned marks a number that cannot be negative. An int then reaches twice as high.
	Unsigned bool `json:"unsigned,omitzero"`
	// Precision and Scale are those of numeric(p,s). A float that has them is rounded alike.
	Precision int `json:"precision,omitzero"`
	Scale     int `json:"scale,omitzero"`
	// MaxWhole and MaxFraction are the most digits before and after the point, for a decimal without a Precision.
	// Its values are never rounded, and lose the zeros that end their fraction.
	MaxWhole    int `json:"max_whole,omitzero"`
	MaxFraction int `json:"max_fraction,omitzero"`
	// Significant is how many digits survive where the database keeps a decimal as a float.
	Significant int `json:"significant,omitzero"`
	// Tick is the resolution of a timestamp, in microseconds, if coarser than one.
	Tick int64 `json:"tick,omitzero"`
	// Earliest and Latest are the range of a timestamp, in Unix microseconds. They count only if Latest is set.
	Earliest int64 `json:"earliest,omitzero"`
	Latest   int64 `json:"latest,omitzero"`
	// HoldsInfinity marks a timestamp or date that can store "infinity" and "-infinity".
	// It is stored even when false, because UnmarshalJSON takes its absence for format 1.
	HoldsInfinity bool `json:"holds_infinity"`
	// Length is the most characters that a text may have.
	Length int `json:"length,omitzero"`
	// MaxBytes is the most bytes that a text, a JSON value or bytes may have. With FixedSize, bytes must have just so many.
	MaxBytes  int  `json:"max_bytes,omitzero"`
	FixedSize bool `json:"fixed_size,omitzero"`
	// MaxRune is the highest character that a text or a JSON value may have, apart from those in ExtraRunes.
	MaxRune    rune   `json:"max_rune,omitzero"`
	ExtraRunes string `json:"extra_runes,omitzero"`
	// Nesting is how deep a JSON value may be, if less than MaxNesting.
	Nesting int `json:"nesting,omitzero"`
	// FloatNumbers marks a json field that keeps each number as a float, unless it is an integer of 64 bits.
	// With Significant, the database may not find the float that is nearest to a longer number.
	FloatNumbers bool `json:"float_numbers,omitzero"`
	// Padded is set when trailing spaces do not count.
	Padded  bool    `json:"padded,omitzero"`
	Folding Folding `json:"folding,omitzero"`
	// Collation is needed with FoldCollated. Any other text field may have its Name.
	Collation Collation `json:"collation,omitzero"`
	// Labels are the values of an enum.
	Labels []string `json:"labels,omitempty"`
	// Element makes a json field a database array.
	Element *Field `json:"element,omitzero"`
	// Opaque marks a text field whose type only the database understands.
	Opaque bool `json:"opaque,omitzero"`
	// NumericAffinity marks a text or uuid field that stores text as a number if it looks like one.
	NumericAffinity bool `json:"numeric_affinity,omitzero"`
	// Spelling is how the rows hold a time, date or UUID, where the type does not settle that.
	Spelling Spelling `json:"spelling,omitzero"`
	// Network marks an opaque field of addresses, which mergeq can read well enough for a key.
	Network Network `json:"network,omitzero"`
	// OperatorSchema is where the type's comparisons are, unless they are built in.
	OperatorSchema string `json:"operator_schema,omitzero"`

	NotNull bool `json:"not_null,omitzero"`
	// Default is the SQL expression that fills the column when an insert leaves it out.
	Default string `json:"default,omitzero"`
	// Generated marks a column that no statement can update.
	Generated bool `json:"generated,omitzero"`
	// Identity marks a column that is numbered by the database, unless an insert gives it.
	Identity bool `json:"identity,omitzero"`
}

// UnmarshalJSON reads a stored field, and supplies the HoldsInfinity that format 1 lacks.
// A stored shape is described again only when its table changes, so it may be of any age.
func (f *Field) UnmarshalJSON(text []byte) error {
	type plainField Field // It lacks this method.
	var stored struct {
		plainField
		HoldsInfinity *bool `json:"holds_infinity"`
	}
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*f = Field(stored.plainField)
	if stored.HoldsInfinity != nil {
		f.HoldsInfinity = *stored.HoldsInfinity
		return nil
	}
	// Format 1 knew two databases, and these are PostgreSQL's names. A SQLite column may be declared
	// with the same words, but those give it numeric affinity, and so a limit on significant digits.
	hasName := f.SQL == "timestamp with time zone" || f.SQL == "timestamp without time zone" || f.SQL == "date"
	f.HoldsInfinity = hasName && f.Significant == 0
	return nil
}

// Stored reads text that the database holds. The value is Foreign if the text does not fit the field.
func (f *Field) Stored(text string) Value {
	value, err := f.parse(text)
	if err != nil {
		return Value{S: text, State: Foreign}
	}
	return value
}

// IsNumber reports whether the field holds numbers, which Add can add.
func (f *Field) IsNumber() bool { return f.Type.IsNumber() }

// IsFreeJSON reports whether the field holds any JSON value, unlike a database array, which is also of type JSON.
func (f *Field) IsFreeJSON() bool { return f.Type == JSON && f.Element == nil }

// IsOrdered reports whether Compare can order the field's values. It does not know the order
// of an enum's labels, or that of a type that only the database understands.
func (f *Field) IsOrdered() bool {
	switch f.Type {
	case Int, Float, Decimal, Bool, Timestamp, Date:
		return true
	case Text:
		return !f.Opaque && f.Labels == nil
	default:
		return false
	}
}

// isComputed reports whether the database derives the field from the row's other columns.
func (f *Field) isComputed() bool { return f.Generated && !f.Identity }

// required reports whether an insert fails without the field.
func (f *Field) required() bool {
	return f.NotNull && f.Default == "" && !f.Generated && !f.Identity
}

// sqlLiteral matches a constant in SQL. Its first group is the inside of a string, which may have
// a cast after it. Its second is a number or a boolean without quotes.
var sqlLiteral = regexp.MustCompile(`^(?:'((?:[^'\\]|'')*)'(?:::[a-z ]+)?|(-?[0-9.]+|(?i:true|false)))$`)

// initial returns what a new row holds in the field, or an absent Value if only the database can tell.
func (f *Field) initial() Value {
	if f.Generated || f.Identity {
		return Value{}
	}
	if f.Default == "" {
		return NullValue
	}
	// SQL writes the values of these types in ways of its own.
	if f.Element != nil || f.Opaque || f.Type == Timestamp || f.Type == Bytes {
		return Value{}
	}
	match := sqlLiteral.FindStringSubmatch(f.Default)
	if match == nil {
		return Value{}
	}
	quoted, unquoted := match[1], match[2]
	if f.Type == Text && unquoted != "" {
		return Value{} // The database decides how a number or a boolean reads as text.
	}
	text := unquoted
	if text == "" {
		text = strings.ReplaceAll(quoted, "''", "'")
	}
	value, err := f.Parse(text)
	if err != nil {
		return Value{}
	}
	return value
}
