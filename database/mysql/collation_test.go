package mysql

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database/backend"
	"mergeq/table"
	"mergeq/test/testenv"
)

// onEachServer runs a test with a session on each server.
func onEachServer(t *testing.T, test func(*testing.T, *session)) {
	for name, address := range map[string]func(testing.TB) string{"mysql": testenv.MySQL, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			engine, err := Open(address(t), "mergeq")
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, engine.Close()) })
			s, err := engine.connect(t.Context())
			require.NoError(t, err)
			t.Cleanup(s.Release)
			test(t, s)
		})
	}
}

// collatedField describes a column k that has a collation.
func collatedField(t *testing.T, s *session, collation string) table.Field {
	t.Helper()
	f := table.Field{Name: "k", Type: table.Text, NotNull: true}
	require.NoError(t, s.describeCollation(t.Context(), &f, "`t`", "varchar(40)", collation))
	return f
}

// canonicalKeys returns the key that each text has in a table whose key is f.
func canonicalKeys(t *testing.T, s *session, f table.Field, texts []string) []string {
	t.Helper()
	shape := &table.Shape{Fields: []table.Field{f}, PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}}
	bound, err := table.Bind(table.Definition{}, shape, table.NoRules)
	require.NoError(t, err)
	writes := make([]*table.Write, len(texts))
	for i, text := range texts {
		writes[i] = &table.Write{Cells: []table.Cell{{Value: table.S(text)}}}
	}
	require.NoError(t, bound.CollateKeys(t.Context(), s.CollationKeys, writes))
	keys := make([]string, len(texts))
	for i, w := range writes {
		keys[i] = w.Key
	}
	return keys
}

// lookAlikes are groups of spellings, of which some collation holds some equal.
var lookAlikes = [][]string{
	{"e", "E", "é", "É", "e\u0301", "è", "ｅ"},
	{"a", "A", "ä", "Ä", "ae", "æ", "å", "aa", "AA", "Aa", "a\u0308", "[", "\\"},
	{"ss", "SS", "ß", "ẞ", "s", "ſ", "š"},
	{"i", "I", "ı", "İ", "i\u0307", "í", "y", "ü"},
	{"ch", "CH", "Ch", "cH", "c\u200bh", "c", "č"},
	{"ll", "LL", "l·l", "ŀl", "dzs", "DZS", "dž", "ǆ", "ñ", "n"},
	{"", " ", "  ", "\u00a0", "\u3000", "\u2003", "\t", "\u200b", "\u00ad", "\x01", "\u0301"},
	{"😀", "😁", "\ufffd", "𝐞", "?", "🇩🇪"},
	{"か", "カ", "ｶ", "が", "か\u3099", "中", "한", "\u1112\u1161\u11ab"},
	{"fi", "ﬁ", "1", "①", "¹", "-", "_", "'", "\"", "\ufdfa", "й", "и\u0306", "и"},
}

// randomSpellings returns families of texts. Those of a family have parts from the same groups, so many are equal.
func randomSpellings(random *rand.Rand, charset string) (texts []string) {
	const families, spellings = 12, 10
	highest := map[string]rune{"latin1": 0xff, "utf8mb3": 0xffff, "utf8mb4": 0x10ffff}[charset]
	for range families {
		groups := make([][]string, 1+random.IntN(2))
		for i := range groups {
			groups[i] = slices.DeleteFunc(slices.Clone(lookAlikes[random.IntN(len(lookAlikes))]), func(part string) bool {
				return strings.ContainsFunc(part, func(r rune) bool { return r > highest })
			})
		}
		groups = append(groups, []string{"", "", "", " ", "\u00a0"})
		for range spellings {
			var text strings.Builder
			for _, group := range groups {
				if len(group) > 0 {
					text.WriteString(group[random.IntN(len(group))])
				}
			}
			texts = append(texts, text.String())
		}
	}
	return texts
}

// assertKeysAgree checks some texts' keys against the server's =, and returns how many different texts are equal.
func assertKeysAgree(t *testing.T, s *session, f table.Field, texts []string) (equalPairs int) {
	t.Helper()
	keys := canonicalKeys(t, s, f, texts)
	equal, err := s.compareAll(t.Context(), f.Collation.Name, texts)
	require.NoError(t, err)
	for i := range texts {
		for j := range i {
			if equal[i][j] != (keys[i] == keys[j]) {
				t.Errorf("%s: %+q = %+q is %t, but their keys are %q and %q", f.Collation.Name, texts[i], texts[j], equal[i][j], keys[i], keys[j])
				return equalPairs
			}
			if equal[i][j] && texts[i] != texts[j] {
				equalPairs++
			}
		}
	}
	return equalPairs
}

func TestKeysAreEqualExactlyWhenTheServerSaysSo(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		// Each says whether Go folds its ASCII.
		collations := map[string]bool{
			"utf8mb4_general_ci": true, "utf8mb4_unicode_ci": true, "utf8mb4_unicode_520_ci": true,
			"utf8mb3_general_ci": true, "utf8mb3_unicode_ci": true, "latin1_swedish_ci": true,
			"utf8mb4_swedish_ci": true, "utf8mb4_german2_ci": true, "latin1_german2_ci": true,
			"utf8mb4_turkish_ci": false, "utf8mb4_czech_ci": false, "utf8mb4_danish_ci": false,
			"utf8mb4_spanish2_ci": false, "utf8mb4_roman_ci": false, "utf8mb4_bin": false,
		}
		if s.flavor.mariaDB {
			collations["utf8mb4_uca1400_ai_ci"] = true
			collations["utf8mb4_uca1400_nopad_ai_ci"] = true
			collations["utf8mb4_general_nopad_ci"] = true
		} else {
			collations["utf8mb4_0900_ai_ci"] = true
			collations["utf8mb4_0900_as_ci"] = false
			collations["utf8mb4_hu_0900_ai_ci"] = false
			collations["utf8mb4_tr_0900_ai_ci"] = false
		}
		for collation, foldsASCII := range collations {
			f := collatedField(t, s, collation)
			require.NotEqual(t, table.FoldUnknown, f.Folding, collation)
			assert.Equal(t, foldsASCII, f.Collation.FoldsASCII, collation)
			equalPairs := 0
			for seed := range uint64(3) {
				equalPairs += assertKeysAgree(t, s, f, randomSpellings(rand.New(rand.NewPCG(seed, 1)), charsetOf(collation)))
			}
			assert.Positive(t, equalPairs, collation)
		}
	})
}

// An index decides which keys are one row, so it must hold the same texts equal as the keys do.
func TestAnIndexHoldsOneRowForEachKey(t *testing.T) {
	testenv.Slow(t)
	var texts []string
	for r := rune(1); r < 0x20000; r++ {
		isUneventful := (r >= 0x3500 && r < 0x9f00) || (r >= 0x10000 && r < 0x1d000)
		if utf8.ValidRune(r) && !isUneventful {
			texts = append(texts, "a"+string(r))
		}
	}
	onEachServer(t, func(t *testing.T, s *session) {
		modern := "utf8mb4_0900_ai_ci"
		if s.flavor.mariaDB {
			modern = "utf8mb4_uca1400_ai_ci"
		}
		for _, collation := range []string{modern, "utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci"} {
			application := s.engine.db // Unlike a session, it lets warnings pass.
			_, err := application.ExecContext(t.Context(), "CREATE TABLE "+collation+" (k varchar(2) COLLATE "+collation+" PRIMARY KEY)")
			require.NoError(t, err)
			insert := "INSERT INTO " + collation + " SELECT " + collatedText("t", collation) + " FROM " + hexTexts + " t ON DUPLICATE KEY UPDATE k = k"
			_, err = application.ExecContext(t.Context(), insert, hexArray(texts))
			require.NoError(t, err)
			stored, err := backend.Collect(t.Context(), application, backend.ScanValue[string], "SELECT k FROM "+collation)
			require.NoError(t, err)

			f := collatedField(t, s, collation)
			distinctKeys := func(texts []string) int {
				return len(slices.Compact(slices.Sorted(slices.Values(canonicalKeys(t, s, f, texts)))))
			}
			assert.Equal(t, len(stored), distinctKeys(stored), "%s: two rows share a key", collation)
			assert.Equal(t, len(stored), distinctKeys(texts), "%s: a row has two keys", collation)
		}
	})
}

func TestLongKeysStayShortAndDistinct(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		f := collatedField(t, s, "utf8mb4_unicode_520_ci")
		long, expanding := strings.Repeat("中", 600), strings.Repeat("\ufdfa", 600)
		texts := []string{
			long + "e", long + "É ", long + "f", expanding + "a", expanding + "A", expanding + "b",
			strings.Repeat("é", 700), strings.Repeat("E", 700), strings.Repeat("é", 699) + "f",
		}
		assert.Equal(t, 3, assertKeysAgree(t, s, f, texts))
		for _, key := range canonicalKeys(t, s, f, texts[:6]) {
			assert.Less(t, len(key), 300)
		}
	})
}

func TestManyTextsAreWeighedInSeveralStatements(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		s.maxPacket = 256
		var texts, want []string
		for n := range 100 {
			texts = append(texts, "É"+strings.Repeat("X", n))
			want = append(want, "e"+strings.Repeat("x", n))
		}
		keys := make([]string, len(texts))
		c := &collation{space: "\x00 ", ascii: map[string]byte{"\x00E": 'e', "\x00X": 'x'}}
		require.NoError(t, s.visitWeights(t.Context(), "utf8mb4_general_ci", texts, func(i int, weights string) { keys[i] = c.key(weights) }))
		assert.Equal(t, want, keys)
	})
}

func TestCollationsThatNeedNoWeightsOrCannotUseThem(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		assert.Empty(t, collatedField(t, s, s.flavor.binaryCollation).Folding)
		assert.Equal(t, table.FoldSpaces, collatedField(t, s, "latin1_bin").Folding)
		if s.flavor.mariaDB {
			assert.Equal(t, table.FoldUnknown, collatedField(t, s, "utf8mb4_uca1400_as_cs").Folding, "it pads each of several levels")
		}

		enum := table.Field{Name: "k", Type: table.Text, Labels: []string{"a"}}
		require.NoError(t, s.describeCollation(t.Context(), &enum, "`t`", "enum('a')", "utf8mb4_general_ci"))
		assert.Empty(t, enum.Folding)
	})
}

// Remembered deletes are stored by these keys.
func TestTheEncodingOfKeysNeverChanges(t *testing.T) {
	c := &collation{pads: true, space: "\x02\x09", ascii: map[string]byte{"\x02\x09": ' ', "\x0e\x33": 'a'}}
	assert.Equal(t, "a \x8f\x8b\x84\x80", c.key("\x0e\x33\x02\x09\xfb\x40\x02\x09\x02\x09"))
}

// A stored shape can ask for such keys after an upgrade of the server has changed what the probe finds.
func TestCollationKeysRefuseACollationThatHasNone(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		_, err := s.CollationKeys(t.Context(), "utf8mb4_bin", []string{"a"})
		require.ErrorContains(t, err, "utf8mb4_bin")
	})
}
