package clients

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// definition is the table that the drivers write to. Each column shows one kind of mistake: n a write that is lost
// or repeated, seqs one that is out of order, and the rest a number that has passed through a float.
const definition = `{"key": ["k"], "partitions": 2, "columns": [
	{"name": "k", "type": "text"},
	{"name": "n", "type": "int", "merge": "sum"},
	{"name": "seqs", "type": "json", "merge": "append"},
	{"name": "big", "type": "int"},
	{"name": "amount", "type": "decimal", "merge": "sum"}]}`

// decimalPlaces is the scale of every amount.
const decimalPlaces = 18

// A step is one write. A driver sends {"k": K, "n": 1, "seqs": [Seq], "big": Big, "amount": Amount}, with the last two
// as its language's own exact numbers. They are text here, so that reading the plan cannot round them.
type step struct {
	Seq    int    `json:"seq"`
	K      string `json:"k"`
	Big    string `json:"big"`
	Amount string `json:"amount"`
	// Spoil names a column to send the text "spoilt SEQ" in. The write is then bad, for a reason that no other has.
	Spoil string `json:"spoil"`
	// Wait is set if the driver waits until the write is durable.
	Wait bool `json:"wait"`
}

// A plan is what a driver does. It reads the plan as JSON.
type plan struct {
	// Lanes share one writer, and each has a goroutine, thread or task. A key belongs to one lane.
	Lanes [][]step `json:"lanes"`
	// CloseSeconds is the deadline for closing the writer. The driver closes it once its standard input has ended.
	CloseSeconds int `json:"close_seconds"`
	// PendingKey, if set, has the driver go on to read the depth and that row, update, and read every row.
	PendingKey string `json:"pending_key"`
}

// key spreads a lane's writes over rows, several in a run, so that order matters both within a batch and between
// batches. The text needs escaping in JSON and in a URL.
func key(lane, i int) string { return fmt.Sprintf(`%d/%02d é&+%%"😀`, lane, i/7%60) }

// goodStep returns a lane's write number i, whose numbers have more digits than a float64 holds.
func goodStep(lane, i int) step {
	seq := lane*1_000_000 + i
	extreme := math.MaxInt64 - int64(i)
	if lane%2 == 1 {
		extreme = math.MinInt64 + int64(i)
	}
	return step{
		Seq:    seq,
		K:      key(lane, i),
		Big:    strconv.FormatInt(extreme, 10),
		Amount: fmt.Sprintf("1234567890123.%0*d", decimalPlaces, 2*seq+1),
	}
}

// waitEvery is how often a lane waits. Its next write cannot join the same batch, so a lane of n writes makes at
// least n/waitEvery batches, however fast the driver is.
const waitEvery = 100

// mixedPlan has four lanes of good, bad and awaited writes, on 240 rows: three pages.
func mixedPlan(writesPerLane int) plan {
	p := plan{Lanes: make([][]step, 4), CloseSeconds: 120, PendingKey: key(1, 0)}
	for lane := range p.Lanes {
		for i := range writesPerLane {
			s := goodStep(lane, i)
			s.Wait = i%waitEvery == waitEvery/2
			switch {
			case i%433 == 17*lane, i%1000 == 250: // The second kind is awaited.
				s.Spoil = "n"
			case i%433 == 17*lane+1: // It is next to another.
				s.Spoil = "amount"
			}
			p.Lanes[lane] = append(p.Lanes[lane], s)
		}
	}
	return p
}

// A row is in a form that the database, a driver and the plan can all give exactly.
type row struct {
	K      string `json:"k"`
	N      int    `json:"n"`
	Seqs   []int  `json:"seqs"`
	Big    string `json:"big"`
	Amount string `json:"amount"`
}

// rows returns what the plan's good writes merge into, by key.
func (p plan) rows() map[string]row {
	rows := map[string]row{}
	for _, lane := range p.Lanes {
		for _, s := range lane {
			if s.Spoil != "" {
				continue
			}
			r := rows[s.K]
			rows[s.K] = row{K: s.K, N: r.N + 1, Seqs: append(r.Seqs, s.Seq), Big: s.Big, Amount: addDecimals(r.Amount, s.Amount)}
		}
	}
	return rows
}

// addDecimals adds exactly. An empty text is zero.
func addDecimals(terms ...string) string {
	sum := new(big.Rat)
	for _, term := range terms {
		if value, ok := new(big.Rat).SetString(term); ok {
			sum.Add(sum, value)
		}
	}
	return sum.FloatString(decimalPlaces)
}

// seqs returns the numbers of the writes that match.
func (p plan) seqs(matches func(step) bool) []int {
	var seqs []int
	for _, lane := range p.Lanes {
		for _, s := range lane {
			if matches(s) {
				seqs = append(seqs, s.Seq)
			}
		}
	}
	return seqs
}
