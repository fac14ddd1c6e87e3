package table

import (
	"reflect"
	"slices"
)

// A route holds the nodes, in its router's trie, of the paths that one table reads.
type route struct {
	// columns is in step with the table's Columns. It has None for a column without a path.
	columns []int
	// readings holds, for each column, its index in Router.readings.
	readings []int
	// conditions is in step with the table's conditions.
	conditions []int
	// op is the node of opField, or None for a table that ignores it.
	op int
}

// addRoute adds the paths of a table to the router's trie.
func (r *Router) addRoute(t *Table) {
	added := route{op: None}
	for i := range t.Columns {
		node := None
		c := &t.Open[i]
		// Only a write to the table itself can mean to set a count.
		readsNothing := c.source.path == nil || (c.CountsEveryWrite && t.Stream != "")
		if !readsNothing {
			node = r.paths.add(c.source.path)
		}
		added.columns = append(added.columns, node)
		added.readings = append(added.readings, r.addReading(newReading(node, c)))
	}
	for _, c := range t.conditions {
		added.conditions = append(added.conditions, r.paths.add(c.path))
	}
	if t.Stream == "" {
		added.op = r.paths.add(path{opField})
	}
	r.routes = append(r.routes, added)
}

// A reading is a path, and all that Column.decodeInput depends on. The tables of
// a stream mostly read the same few values, and columns with one reading decode theirs once.
type reading struct {
	node      int
	field     Field
	epochUnit int64
	// rule is empty unless the rule has a say in decoding.
	rule             RuleName
	countsEveryWrite bool
	// zone is that of the column's bucket, in which a date alone is read. It is empty without a bucket.
	zone string
}

func newReading(node int, c *Column) reading {
	r := reading{node: node, field: *c.inputField(), epochUnit: c.epochUnit, countsEveryWrite: c.CountsEveryWrite}
	r.field.Name = ""
	if c.Rule.Read != nil || c.Rule.CheckJSON != nil {
		r.rule = c.Rule.Name
	}
	if b := c.source.bucketing; b != nil {
		r.zone = b.zone.String()
	}
	return r
}

// addReading returns the index of a reading. Equal ones share it.
func (r *Router) addReading(wanted reading) int {
	i := slices.IndexFunc(r.readings, func(other reading) bool { return other.node == wanted.node && reflect.DeepEqual(other, wanted) })
	if i != None {
		return i
	}
	r.readings = append(r.readings, wanted)
	return len(r.readings) - 1
}
