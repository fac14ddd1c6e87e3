package merger

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// awkward holds texts that are prefixes of each other, need escapes, or look like JSON's own punctuation.
var awkward = []string{"", "a", "a ", "ab", `"`, `\`, "\n", "é", `},"[`}

func randomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(4 + 2*depth); kind {
	case 0:
		return nil
	case 1:
		return r.IntN(1 << r.IntN(20))
	case 2:
		return awkward[r.IntN(len(awkward))]
	case 3:
		return randomItems(r, depth-1)
	default:
		members := map[string]any{}
		for range r.IntN(5) {
			members[awkward[r.IntN(len(awkward))]] = randomValue(r, depth-1)
		}
		return members
	}
}

func randomItems(r *rand.Rand, depth int) []any {
	items := []any{}
	for depth >= 0 && r.IntN(3) > 0 {
		items = append(items, randomValue(r, depth))
	}
	return items
}

// encode returns JSON that sorts members by name, as the patch rule does.
func encode(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// mergePatch is the algorithm of RFC 7396.
func mergePatch(target, patch any) any {
	changes, isObject := patch.(map[string]any)
	if !isObject {
		return patch
	}
	stored, _ := target.(map[string]any)
	merged := map[string]any{}
	maps.Copy(merged, stored)
	for name, value := range changes {
		if value == nil {
			delete(merged, name)
		} else {
			merged[name] = mergePatch(merged[name], value)
		}
	}
	return merged
}

// requireMerges folds an operand into a document, and checks its text and its planned size.
func requireMerges(t *testing.T, d document, operand, want any) {
	t.Helper()
	before := textOf(d)
	apply, size, err := d.plan(encode(t, operand))
	require.NoError(t, err)
	require.Equal(t, before, textOf(d), "a plan changes nothing")
	apply()
	require.Equal(t, encode(t, want), textOf(d), "%s merged with %s", before, encode(t, operand))
	require.Len(t, textOf(d), size)
	require.Equal(t, size, d.size())
}

func TestPatchesAgreeWithTheStandard(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := randomValue(r, 3)
		d := newObject(encode(t, want))
		for range 100 {
			patch := randomValue(r, 4)
			want = mergePatch(want, patch)
			requireMerges(t, d, patch, want)
		}
	}
}

func TestListsAgreeWithSlices(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		limit := 1 + r.IntN(8)
		appended := randomItems(r, 1)
		united := slices.Clone(appended)
		l, u := newList(encode(t, appended), limit), newUnion(encode(t, united), nil)
		for range 20 {
			operand := randomItems(r, 1)
			appended = append(appended, operand...)
			appended = appended[max(len(appended)-limit, 0):]
			requireMerges(t, l, operand, appended)

			for _, item := range operand {
				if !slices.ContainsFunc(united, func(held any) bool { return encode(t, held) == encode(t, item) }) {
					united = append(united, item)
				}
			}
			requireMerges(t, u, operand, united)
		}
	}
}

func TestAUnionHoldsEqualValuesOnce(t *testing.T) {
	batch := NewBatch(jsonTable(t, 0, "union"))
	row := loadRow(batch, 1, `[{"a": [1.50, {"x": 1, "y": 2}], "ab": null}, 1, 1]`)
	require.NoError(t, foldText(batch, row, table.Merge, 1, `[{"ab":null,"a":[1.5,{"y":2.0,"x":1}]},1.0,"1",[1,2],[12],[2,1],[1.0,2]]`))
	require.Equal(t, `[{"a":[1.50,{"x":1,"y":2}],"ab":null},1,1,"1",[1,2],[12],[2,1]]`, batch.Changes().Changed[0][1].S)
}
