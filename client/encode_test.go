package client

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// money marshals as the usual decimal types do.
type money struct{ digits string }

func (m money) MarshalJSON() ([]byte, error) { return []byte(`"` + m.digits + `"`), nil }

type object = map[string]any

func TestAWriteIsEncodedAsByEncodingJSON(t *testing.T) {
	type habits struct {
		numbered
		Zero     int         `json:"zero,omitempty"`
		False    bool        `json:"false,omitempty"`
		Never    time.Time   `json:"never,omitzero"`
		Skipped  int         `json:"-"`
		Quoted   int64       `json:"quoted,string"`
		Digits   json.Number `json:"digits,string"`
		Number   json.Number
		Pointer  *json.Number
		NilSlice []int
		NilMap   object
		Bytes    []byte
		Array    [2]byte
		Duration time.Duration
		At       time.Time
		Money    money
		NilMoney *money
	}
	for _, write := range []any{
		habits{},
		&habits{
			Quoted: math.MinInt64, Digits: "1.50", Number: "0.10000000000000000000001", Pointer: new(json.Number("7")), Bytes: []byte{255},
			Duration: time.Second, At: time.Date(2027, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600)), Money: money{"1.10"},
		},
		object{"n": []any{json.Number("9007199254740993"), uint64(math.MaxUint64), float32(0.1), 1e21, "a\nb\uFFFD"}},
		json.RawMessage("{\n  \"n\": 1.000000000000000000001e5,\r\n \"a\": \"x y\"}\n"),
		jsontext.Value(" { \"n\" : 9007199254740993 } "),
	} {
		want, err := json.Marshal(write)
		require.NoError(t, err)
		line, err := new(lineEncoder).encode(write)
		require.NoError(t, err)
		assert.Equal(t, string(want)+"\n", string(line))
	}
}

func TestAMarshalerWithAPointerReceiverIsCalled(t *testing.T) {
	line, err := new(lineEncoder).encode(object{"n": *big.NewInt(7)})
	require.NoError(t, err)
	assert.Equal(t, `{"n":7}`+"\n", string(line))
}

func TestWhatIsNotExactlyOneObjectFailsInTheCall(t *testing.T) {
	cycle := object{}
	cycle["self"] = cycle
	faking(t, []reply{accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		for i, write := range []any{
			nil, 1, "{}", []byte("{}"), []object{{}}, object(nil), (*numbered)(nil), cycle,
			object{"n": math.NaN()}, object{"n": math.Inf(1)}, object{"n": json.Number("1,2")}, object{"n": make(chan int)},
			object{"a": "\xff"}, object{"\xff": 1}, numbered{Pad: "\xff"}, object{"a": money{"\xff"}},
			object{"at": time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)}, object{"error": errors.New("unexported")},
			json.RawMessage(nil), json.RawMessage("{}{}"), json.RawMessage(`{"n":`), json.RawMessage("[{}]"),
			json.RawMessage("{\"a\":\"\xff\"}"), json.RawMessage(`{"a":"\ud800"}`), jsontext.Value("{}\n{}"),
			numbered{Pad: strings.Repeat("x", MaxBody)},
		} {
			assert.Error(t, w.Write(t.Context(), write), "write %d", i)
			f.write(w, i) // An encoder that has failed is used again.
		}
		require.NoError(t, w.Close(t.Context()))
		assert.Len(t, f.sent()[0], 26)
	})
}
