package merger

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/store"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

var sketchedColumns = []table.Column{
	{Field: table.Field{Type: table.Float}, Rule: avgRule.Rule},
	{Field: table.Field{Type: table.Decimal}, Rule: avgRule.Rule},
	{Field: table.Field{Type: table.Int}, Rule: distinctRule.Rule},
	{Field: table.Field{Type: table.Float}, Rule: quantileRule.Rule, Quantile: 0.3},
}

// sketchOf adds JSON values to a stored state.
func sketchOf(t *testing.T, c *table.Column, state string, values ...string) sketch {
	s, err := ruleNamed(c.Rule.Name).openSketch(c, state)
	require.NoError(t, err)
	for _, raw := range values {
		value, err := c.Rule.Read(c, raw)
		require.NoError(t, err)
		s.add(value)
	}
	return s
}

// spreadNumbers returns numbers of both signs and many sizes, some of them zero, and the same as JSON.
func spreadNumbers(random *rand.Rand, n int) (numbers []float64, texts []string) {
	for range n {
		x := float64(random.IntN(2001)-1000) * math.Pow10(random.IntN(40)-20)
		numbers = append(numbers, x)
		texts = append(texts, strconv.FormatFloat(x, 'g', -1, 64))
	}
	return numbers, texts
}

func TestAStateDependsOnlyOnItsValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range sketchedColumns {
		for _, n := range []int{1, 300, 700, 3000} {
			_, values := spreadNumbers(random, n)
			whole := sketchOf(t, &c, "", values...)
			random.Shuffle(n, func(i, j int) { values[i], values[j] = values[j], values[i] })
			state := ""
			for part := range slices.Chunk(values, 37) {
				state = string(sketchOf(t, &c, state, part...).encode())
			}
			require.Equal(t, string(whole.encode()), state, "%s of %d", c.Rule.Name, n)
			require.Equal(t, whole.result(), sketchOf(t, &c, state).result())
		}
	}
}

func TestADamagedStateIsRefusedOrHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, n := range []int{5, 500, 2000} {
		_, values := spreadNumbers(random, n)
		for _, c := range sketchedColumns {
			state := sketchOf(t, &c, "", values...).encode()
			for _, other := range sketchedColumns {
				_, err := ruleNamed(other.Rule.Name).openSketch(&other, string(state))
				require.Equal(t, other.Rule.Name == c.Rule.Name, err == nil, "%s read as %s", c.Rule.Name, other.Rule.Name)
			}
			open := ruleNamed(c.Rule.Name).openSketch
			_, err := open(&c, string(state)+"\x00")
			require.Error(t, err, c.Rule.Name)
			for range 300 {
				damaged := slices.Clone(state)
				damaged[random.IntN(len(damaged))] = byte(random.Uint32())
				if s, err := open(&c, string(damaged)); err == nil {
					require.Equal(t, table.Present, s.result().State)
				}
			}
		}
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	numbers, values := spreadNumbers(rand.New(rand.NewPCG(5, 6)), 2000)
	numbers = append(numbers, -1e307, 1e307, 1e-300, 0, 1)
	values = append(values, "-1e307", "1e307", "1e-300", "0", "1")
	slices.Sort(numbers)
	c := table.Column{Field: table.Field{Type: table.Float}, Rule: quantileRule.Rule}
	s := sketchOf(t, &c, "", values...)
	for percent := range 101 {
		c.Quantile = float64(percent) / 100
		want := numbers[int(c.Quantile*float64(len(numbers)-1))]
		require.InDelta(t, want, s.result().Float(), math.Abs(want)/100, c.Quantile)
	}

	theirs, err := ddsketch.DecodeDDSketch(s.encode(), store.SparseStoreConstructor, nil)
	require.NoError(t, err)
	assert.InDelta(t, len(numbers), theirs.GetCount(), 0)
}

func TestDistinctIsExactAndThenWithinItsStandardError(t *testing.T) {
	const trials = 400
	random := rand.New(rand.NewPCG(7, 8))
	limits := map[int]float64{320: 0, 1000: 0.017, 10_500: 0.017, 30_000: 0.017}
	squares := map[int]float64{}
	for range trials {
		s := sketchOf(t, &sketchedColumns[2], "")
		added := 0
		for _, n := range []int{320, 1000, 10_500, 30_000} {
			for ; added < n; added++ {
				s.add(table.N(int64(random.Uint64())))
			}
			miss := float64(s.result().N)/float64(n) - 1
			squares[n] += miss * miss
		}
	}
	for n, limit := range limits {
		assert.LessOrEqual(t, math.Sqrt(squares[n]/trials), limit, n)
	}
}

func TestAMeanIsRoundedOnceToItsColumn(t *testing.T) {
	for want, field := range map[string]table.Field{
		"0.01":                {Type: table.Decimal, Precision: 5, Scale: 2},
		"0.00733333333333333": {Type: table.Decimal, Significant: 15},
		"0.007333333":         {Type: table.Float, Bits: 32},
	} {
		c := table.Column{Field: field, Rule: avgRule.Rule}
		assert.Equal(t, want, field.Format(sketchOf(t, &c, "", "0.004", "0.004", "0.014").result()))
	}
}

func TestOpenSketchesCountTowardTheBatch(t *testing.T) {
	shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{
		{Name: "k", Type: table.Int}, {Name: "u", Type: table.Int}, {Name: "u_state", Type: table.Bytes},
	}}
	bound, err := Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "u", Merge: "distinct"}}}, shape)
	require.NoError(t, err)
	batch := NewBatch(bound)
	fold := func(op table.Op, hash int) {
		w := &table.Write{Op: op, Key: "k", Cells: []table.Cell{{Value: table.N(1)}, {Column: 1, Value: table.N(int64(hash))}}}
		row := batch.Row(w)
		row.StartLoad()
		_, err := batch.Fold(row, w, time.Time{})
		require.NoError(t, err)
	}
	fold(table.Merge, 0)
	small := batch.Bytes()
	for hash := range 400 {
		fold(table.Merge, hash)
	}
	assert.InDelta(t, small+hllRegisters, batch.Bytes(), 64)
	fold(table.Set, 0)
	assert.Equal(t, small, batch.Bytes())
}

func TestDefinitionsOfSummariesNameTheirCure(t *testing.T) {
	for want, column := range map[string]table.ColumnDefinition{
		`needs a "quantile" between 0 and 1`:  {Merge: "quantile"},
		`between 0 and 1, such as 0.95`:       {Merge: "quantile", Quantile: new(95.0)},
		`cannot have a quantile`:              {Merge: "avg", Quantile: new(0.5)},
		`in a column "c_state", which  lacks`: {Merge: "avg"},
	} {
		_, err := bindColumn(table.Field{Type: table.Float}, column)
		assert.ErrorContains(t, err, want)
	}
}

// The cell of a distinct column holds a hash, which bounds would judge at random.
func TestDistinctCannotHaveBounds(t *testing.T) {
	_, err := bindColumn(table.Field{Type: table.Int}, table.ColumnDefinition{Merge: "distinct", AtLeast: "0"})
	assert.ErrorContains(t, err, "takes values of any type")
}
