package mysql

// The default collations hold many spellings equal, by tables that only the server has. WEIGHT_STRING gives the bytes
// that it compares, so a text's collation key is made of those. A collation that pads compares as if the shorter text
// ended in spaces, so trailing weights of the space are cut off. RTRIM would miss a no-break space, which may weigh the same.
//
// Nothing here is known from a collation's name, except that it is binary. Each is probed once, to learn whether it
// pads, whether Go can fold its ASCII, and whether the keys agree with the server's own = on texts that are hard to compare.

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

var _ backend.Collator = (*session)(nil)

// describeCollation sets the Folding and Collation of a text field, whose Name and NotNull must be set. The table's
// name is quoted. columnType and collation are as information_schema.COLUMNS has them, such as varchar(255) and utf8mb4_bin.
// It may run statements, so the session must have no rows open.
func (s *session) describeCollation(ctx context.Context, f *table.Field, quotedTable, columnType, collation string) error {
	f.Collation = table.Collation{Name: collation}
	if f.Labels != nil {
		return nil // A write must spell an enum's label exactly.
	}
	c, err := s.collation(ctx, collation)
	if err != nil {
		return err
	}
	f.Folding = c.folding
	if c.folding != table.FoldCollated && c.folding != table.FoldUnknown {
		return nil
	}
	f.Collation.FoldsASCII = c.ascii != nil
	f.Collation.IgnoresTrailingSpaces = c.pads

	// MODIFY replaces the whole of a column's definition.
	definition := columnType + " COLLATE " + s.binaryCollation(charsetOf(collation), c.pads)
	if f.NotNull {
		definition += " NOT NULL"
	}
	f.Collation.MakeBinary = fmt.Sprintf("ALTER TABLE %s MODIFY %s %s /* and its DEFAULT and COMMENT, if any */", quotedTable, quote(f.Name), definition)
	return nil
}

// binaryCollation returns a character set's binary collation that pads or does not. Changing
// a column to the one that pads as its own does cannot make two of its keys equal.
func (s *session) binaryCollation(charset string, pads bool) string {
	switch {
	case pads:
		return charset + "_bin"
	case s.flavor.mariaDB:
		return charset + "_nopad_bin"
	default:
		return s.flavor.binaryCollation // In MySQL, the collations of all other character sets pad.
	}
}

// CollationKeys implements backend.Collator.
func (s *session) CollationKeys(ctx context.Context, collation string, texts []string) ([]string, error) {
	c, err := s.collation(ctx, collation)
	if err != nil {
		return nil, err
	}
	if c.folding != table.FoldCollated {
		return nil, fmt.Errorf("this server gives no usable weights for the collation %s", collation)
	}
	keys := make([]string, len(texts))
	err = s.visitWeights(ctx, collation, texts, func(i int, weights string) { keys[i] = c.key(weights) })
	return keys, err
}

// A collation is what a probe has found out about one. It never changes.
type collation struct {
	// folding is "" if only the same texts are equal.
	folding table.Folding
	// pads is set if trailing spaces do not count.
	pads bool
	// space is the weight string of a space.
	space string
	// ascii holds, by weight, each printable ASCII character that is no capital. Their weights are all as
	// long as the space's. It is nil unless table.Collation.FoldsASCII holds.
	ascii map[string]byte
}

// maxKeyBytes bounds a collation key that is not plain ASCII. One character can have 18 weights.
const maxKeyBytes = 256

// key returns the collation key of a weight string. The weight of an ASCII character becomes that character, so that
// the key of "é" is the one that Go makes of "E". Any other weight becomes bytes above ASCII, which sort as it does.
// Remembered deletes are stored by their keys, so this encoding never changes.
func (c *collation) key(weights string) string {
	for c.pads && strings.HasSuffix(weights, c.space) {
		weights = strings.TrimSuffix(weights, c.space)
	}
	var key []byte
	isASCII := true
	for len(weights) > 0 {
		weight := weights[:min(len(c.space), len(weights))]
		weights = weights[len(weight):]
		if character, ok := c.ascii[weight]; ok {
			key = append(key, character)
		} else {
			key = appendHalfBytes(key, weight)
			isASCII = false
		}
	}
	if isASCII || len(key) <= maxKeyBytes {
		return string(key)
	}
	// The result is one byte longer than any key that is kept whole, so it cannot be one of those.
	sum := sha256.Sum256(key)
	return string(appendHalfBytes(key[:maxKeyBytes+1-2*len(sum)], string(sum[:])))
}

// appendHalfBytes appends two bytes for each of data's, none of which is ASCII.
func appendHalfBytes(key []byte, data string) []byte {
	for i := range len(data) {
		key = append(key, 0x80|data[i]>>4, 0x80|data[i]&0x0f)
	}
	return key
}

// collation returns what is known of a collation, and probes one that is new to the engine.
func (s *session) collation(ctx context.Context, name string) (*collation, error) {
	if known, ok := s.engine.collations.Load(name); ok {
		return known.(*collation), nil
	}
	c, err := s.probe(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("probe the collation %s: %w", name, err)
	}
	s.engine.collations.Store(name, c)
	return c, nil
}

// hardTexts are those on which a collation's keys must agree with its =. The first two show whether it pads.
var hardTexts = []string{
	"a", "a ", "a  ", "A", "A ", " a", "", " ", "a\u00a0", "a\u3000", "a\t", "a\x01", "a\u200b", "a \u200b", "a\u00ad", "a \u0301",
	"á", "á ", "a\u0301", "ä", "ae", "æ", "å", "aa", "b", "ß", "ß ", "ss", "s", "ßa", "ssa", "i", "I", "ı", "İ", "ch", "Ch", "cH",
	"か", "カ", "ｶ", "が", "😀", "😁", "\ufdfa", "\ufdfaa", "\ufdfab",
}

// probe asks the server how a collation compares texts.
func (s *session) probe(ctx context.Context, name string) (*collation, error) {
	if strings.HasSuffix(name, "_bin") {
		return s.probeBinary(ctx, name)
	}
	equal, err := s.compareAll(ctx, name, hardTexts)
	if err != nil {
		return nil, err
	}
	ascii := printableASCII()
	weights, err := s.weightsOf(ctx, name, append(ascii, hardTexts...))
	if err != nil {
		return nil, err
	}
	asciiWeights, hardWeights := weights[:len(ascii)], weights[len(ascii):]
	c := &collation{folding: table.FoldCollated, pads: equal[0][1], space: asciiWeights[0]}
	if c.space == "" || !c.agrees(hardWeights, equal) {
		return &collation{folding: table.FoldUnknown, pads: c.pads}, nil
	}
	c.ascii, err = s.probeASCII(ctx, name, asciiWeights)
	return c, err
}

func (s *session) probeBinary(ctx context.Context, name string) (*collation, error) {
	equal, err := s.compareAll(ctx, name, hardTexts[:2])
	if err != nil {
		return nil, err
	}
	if equal[0][1] {
		return &collation{folding: table.FoldSpaces, pads: true}, nil
	}
	return &collation{}, nil
}

// agrees reports whether the keys of some weight strings are equal exactly where the server holds their texts equal.
func (c *collation) agrees(weights []string, equal [][]bool) bool {
	keys := make([]string, len(weights))
	for i := range weights {
		keys[i] = c.key(weights[i])
	}
	for i := range keys {
		for j := range keys {
			if (keys[i] == keys[j]) != equal[i][j] {
				return false
			}
		}
	}
	return true
}

// probeASCII returns the value for collation.ascii, given the weights of printableASCII. That is nil
// unless the collation compares ASCII text exactly as Go does after putting it in lower case.
func (s *session) probeASCII(ctx context.Context, name string, weights []string) (map[string]byte, error) {
	weightOf := func(character byte) string { return weights[character-' '] }
	ascii := map[string]byte{}
	for i, text := range printableASCII() {
		lower := strings.ToLower(text)[0]
		other, taken := ascii[weights[i]]
		hasUsualWidth := len(weights[i]) == len(weightOf(' '))
		ignoresCase := weights[i] == weightOf(lower)
		equalsAnotherCharacter := taken && other != lower
		if !hasUsualWidth || !ignoresCase || equalsAnotherCharacter {
			return nil, nil
		}
		ascii[weights[i]] = lower
	}

	// A run of characters must weigh what they do alone. That fails with several levels, and where "ch" or "aa" is one letter.
	runs := asciiRuns()
	runWeights, err := s.weightsOf(ctx, name, runs)
	if err != nil {
		return nil, err
	}
	for i, run := range runs {
		var alone strings.Builder
		for j := range len(run) {
			alone.WriteString(weightOf(run[j]))
		}
		if runWeights[i] != alone.String() {
			return nil, nil
		}
	}
	return ascii, nil
}

// printableASCII returns each character from the space to the tilde.
func printableASCII() (texts []string) {
	for character := ' '; character <= '~'; character++ {
		texts = append(texts, string(character))
	}
	return texts
}

// asciiRuns returns texts that hold every pair of printable characters, and every three small letters.
func asciiRuns() (runs []string) {
	for first := byte(' '); first <= '~'; first++ {
		var run []byte
		for second := byte(' '); second <= '~'; second++ {
			run = append(run, first, second)
		}
		runs = append(runs, string(run))
	}
	const letters = 26
	for pair := range letters * letters {
		var run []byte
		for third := byte('a'); third <= 'z'; third++ {
			run = append(run, 'a'+byte(pair/letters), 'a'+byte(pair%letters), third)
		}
		runs = append(runs, string(run))
	}
	return runs
}

// charsetOf returns a collation's character set, with which its name begins.
func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}

// hexTexts is a table of the texts in a hexArray, numbered from 1. In hex, no server's reading of JSON can change them.
const hexTexts = `JSON_TABLE(?, '$[*]' COLUMNS (number FOR ORDINALITY, hex LONGTEXT CHARACTER SET ascii PATH '$'))`

func hexArray(texts []string) string {
	array := []byte{'['}
	for i, text := range texts {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, '"')
		array = hex.AppendEncode(array, []byte(text))
		array = append(array, '"')
	}
	return string(append(array, ']'))
}

// collatedText returns the expression for the text of a row of hexTexts, as a column with a collation would hold it.
func collatedText(alias, collation string) string {
	return fmt.Sprintf("(CONVERT(CONVERT(UNHEX(%s.hex) USING utf8mb4) USING %s) COLLATE %s)", alias, charsetOf(collation), quote(collation))
}

// weightsOf returns the weight string of each text.
func (s *session) weightsOf(ctx context.Context, collation string, texts []string) ([]string, error) {
	all := make([]string, len(texts))
	err := s.visitWeights(ctx, collation, texts, func(i int, weights string) { all[i] = weights })
	return all, err
}

// visitWeights passes the index and the weight string of each text to visit, in as many statements as they need.
func (s *session) visitWeights(ctx context.Context, collation string, texts []string, visit func(i int, weights string)) error {
	// A text doubles in hex, and has a comma and two escaped quotes.
	const maxStatementBytes, textOverhead = 1 << 20, 5
	limit := min(maxStatementBytes, s.maxPacket/2)
	for first := 0; first < len(texts); {
		end := first + 1
		size := 2*len(texts[first]) + textOverhead
		for ; end < len(texts); end++ {
			size += 2*len(texts[end]) + textOverhead
			if size > limit {
				break
			}
		}
		err := s.queryWeights(ctx, collation, texts[first:end], func(i int, weights string) { visit(first+i, weights) })
		if err != nil {
			return classify(err)
		}
		first = end
	}
	return nil
}

// queryWeights is visitWeights for texts that fit one statement.
func (s *session) queryWeights(ctx context.Context, collation string, texts []string, visit func(i int, weights string)) error {
	query := "SELECT t.number, WEIGHT_STRING(" + collatedText("t", collation) + ") FROM " + hexTexts + " t"
	count := 0
	visitRow := func(row backend.Scanner) error {
		var number int
		var weights string // A NULL, for weights that would not fit a packet, fails the scan.
		if err := row.Scan(&number, &weights); err != nil {
			return err
		}
		visit(number-1, weights)
		count++
		return nil
	}
	if err := backend.ForEachRow(ctx, s, visitRow, query, hexArray(texts)); err != nil {
		return err
	}
	if count != len(texts) {
		return fmt.Errorf("the server gave the weights of %d texts, and not %d", count, len(texts))
	}
	return nil
}

// compareAll returns, for each two of a few texts, whether the server holds them equal.
func (s *session) compareAll(ctx context.Context, collation string, texts []string) ([][]bool, error) {
	equal := make([][]bool, len(texts))
	for i := range equal {
		equal[i] = make([]bool, len(texts))
	}
	// The comparison is in the select list. In a join's condition, the server could make it with a hash
	// of the weights, and it would then be no check on them.
	query := fmt.Sprintf("SELECT a.number, b.number, %s = %s FROM %s a CROSS JOIN %[3]s b",
		collatedText("a", collation), collatedText("b", collation), hexTexts)
	noteRow := func(row backend.Scanner) error {
		var a, b int
		var same bool
		if err := row.Scan(&a, &b, &same); err != nil {
			return err
		}
		equal[a-1][b-1] = same
		return nil
	}
	array := hexArray(texts)
	if err := backend.ForEachRow(ctx, s, noteRow, query, array, array); err != nil {
		return nil, classify(err)
	}
	return equal, nil
}
