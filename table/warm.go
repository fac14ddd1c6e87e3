package table

// WarmSize is how many rows to warm at a time. Rows lie all over memory. The processor waits for
// the cache misses of a short loop together, where a loop that did the work would wait for each in turn.
const WarmSize = 64

// Warm reads the rows' values. Its result only keeps the compiler from dropping the reads.
//
//go:noinline
func Warm(rows []Row) (warmth int) {
	const perCacheLine, lines = 2, 4
	for _, row := range rows {
		warmth += int(row[len(row)-1].State)
		for i := 0; i < min(len(row), lines*perCacheLine); i += perCacheLine {
			warmth += len(row[i].S)
		}
	}
	return warmth
}

// WarmTexts is Warm for the start of each value's text as well.
//
//go:noinline
func WarmTexts(rows []Row) (warmth int) {
	warmth = Warm(rows)
	for _, row := range rows {
		for i := range row {
			if text := row[i].S; text != "" {
				warmth += int(text[0])
			}
		}
	}
	return warmth
}
