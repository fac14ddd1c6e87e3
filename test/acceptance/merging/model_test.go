package merging_test

import (
	"maps"
	"math/big"
	"slices"
)

// The model applies one write at a time to maps. It shares no code with the server.

type object = map[string]any

// refusedKey is the key that the table's CHECK refuses.
const refusedKey = 13

const modelTable = `(k integer PRIMARY KEY CHECK (k <> 13), v integer, last varchar(9) DEFAULT 'unset', kept text, oldest text,
	n bigint DEFAULT (50 + 50), f double precision, lo integer DEFAULT 5, hi text,
	log json, tags json, doc json, tally json, place text, placed integer)`

const modelDefinition = `{"all_columns": true, "columns": [
	{"name": "kept", "merge": "coalesce"}, {"name": "oldest", "merge": "first"}, {"name": "n", "merge": "sum"}, {"name": "f", "merge": "sum"},
	{"name": "lo", "merge": "min"}, {"name": "hi", "merge": "max"}, {"name": "log", "merge": "append", "limit": 4}, {"name": "tags", "merge": "union"},
	{"name": "doc", "merge": "patch"}, {"name": "tally", "merge": "sum"}, {"name": "place", "version": "placed"}]}`

type model struct {
	versioned bool
	rows      map[int]object
	// deleted holds the version of each key's last delete.
	deleted   map[int]int
	overflows int
}

func (m *model) apply(write object) {
	key, op := write["k"].(int), write["$op"]
	row, exists := m.rows[key]
	late := m.versioned && below(write["v"], row["v"])
	if version, ok := m.deleted[key]; ok && below(write["v"], version) {
		return
	}
	switch {
	case key == refusedKey, late && (op == "set" || op == "delete"), exists && op == "insert", !exists && op == "update":
	case op == "delete":
		delete(m.rows, key)
		if m.versioned {
			m.deleted[key] = write["v"].(int)
		}
	default:
		next := m.merge(row, write, late)
		if n, ok := next["n"].(*big.Int); ok && !n.IsInt64() {
			m.overflows++
			return
		}
		m.rows[key] = next
	}
}

func (m *model) merge(row, write object, late bool) object {
	next := maps.Clone(row)
	if row == nil {
		next = object{"last": "unset", "n": big.NewInt(100), "lo": 5}
	}
	for column, value := range write {
		stored := row[column]
		switch {
		case column == "$op":
		case column == "place" && below(write["placed"], row["placed"]):
		case late && (column == "last" || column == "kept" || column == "doc"):
		case column == "placed", column == "v" && m.versioned:
			if !below(value, stored) {
				next[column] = value
			}
		case write["$op"] == "set", column == "k", column == "v", column == "last", column == "place":
			next[column] = value
		case value != nil:
			next[column] = combine(column, stored, value)
		}
	}
	return next
}

func below(version, stored any) bool { return stored != nil && version.(int) < stored.(int) }

func combine(column string, stored, value any) any {
	switch column {
	case "log":
		items, _ := stored.([]int)
		items = append(append([]int{}, items...), value.([]int)...)
		return items[max(len(items)-4, 0):]
	case "tags":
		items, _ := stored.([]int)
		items = append([]int{}, items...)
		for _, item := range value.([]int) {
			if !slices.Contains(items, item) {
				items = append(items, item)
			}
		}
		return items
	case "doc":
		return mergePatch(stored, value)
	}
	if stored == nil {
		return value
	}
	switch column {
	case "oldest":
		return stored
	case "n":
		return new(big.Int).Add(stored.(*big.Int), value.(*big.Int))
	case "f":
		return stored.(float64) + value.(float64)
	case "lo":
		return min(stored.(int), value.(int))
	case "hi":
		return max(stored.(string), value.(string))
	case "tally":
		sums := maps.Clone(stored.(map[string]int))
		for name, addend := range value.(map[string]int) {
			sums[name] += addend
		}
		return sums
	}
	return value
}

// mergePatch is the algorithm of RFC 7396.
func mergePatch(target, patch any) any {
	changes, ok := patch.(object)
	if !ok {
		return patch
	}
	members, _ := target.(object)
	result := object{}
	maps.Copy(result, members)
	for name, change := range changes {
		if change == nil {
			delete(result, name)
		} else {
			result[name] = mergePatch(result[name], change)
		}
	}
	return result
}

// table returns the rows as JSON, in key order.
func (m *model) table() string {
	rows := []object{}
	for _, key := range slices.Sorted(maps.Keys(m.rows)) {
		row := object{"v": nil, "place": nil, "placed": nil}
		for _, column := range randomColumns {
			row[column.name] = nil
		}
		maps.Copy(row, m.rows[key])
		rows = append(rows, row)
	}
	return encode(rows)
}
