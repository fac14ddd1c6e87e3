package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// A scenario is a use of a stream that mergeq was not tuned on.
type scenario struct {
	name string
	// large is the number of events at full scale.
	large int
	input func(events int) feed
	// run declares the feed and brings its events into its tables. It returns the time of the part that is of interest.
	run       func(context.Context, *rig.Rig, *rig.Server, feed) (time.Duration, error)
	kafkaOnly bool
}

// The first of each family is what the others are compared with.
var scenarioFamilies = [][]scenario{
	{
		{name: "Nested events with ids", large: 100_000, input: plainFeed, run: overHTTP},
		{name: "Ten tables", large: 100_000, input: tenTableFeed, run: overHTTP},
		{name: "Envelopes", large: 100_000, input: envelopeFeed, run: overHTTP},
		{name: "A time zone", large: 100_000, input: timeZoneFeed, run: overHTTP},
		{name: "mergeq write", large: 100_000, input: plainFeed, run: byCommand},
		{name: "Sketches, a row for each event", large: 1_000_000, input: sketchFeed, run: overHTTP},
	},
	{
		// These time no intake, so neither does the scenario that they are compared with.
		{name: "The update of nested events with ids", large: 100_000, input: plainFeed, run: updateAlone},
		{name: "Filling a new table", large: 100_000, input: plainFeed, run: byFilling},
		{name: "A foreign topic", large: 100_000, input: plainFeed, run: fromTopic, kafkaOnly: true},
	},
	{
		{name: "Flat events without ids", large: 100_000, input: hotFeed, run: overHTTP},
		{name: "Sparse events, 3 of 39 values", large: 100_000, input: sparseFeed, run: overHTTP},
		{name: "Wide events, 5 of 100 fields read", large: 50_000, input: wideFeed, run: overHTTP},
		{name: "CSV", large: 100_000, input: csvFeed, run: overHTTP},
		{name: "Reading pages by key prefix", large: 100_000, input: tenantFeed, run: readByPrefix},
	},
}

const fewEvents = 10

func (s scenario) smallTime() metric {
	return metric{fmt.Sprintf("%s: %d events", s.name, fewEvents), report.Seconds}
}

func (s scenario) largeRate() metric { return metric{s.name, report.WritesPerSecond} }

func (s scenario) runsOn(stack rig.Stack) bool { return stack == rig.Kafka || !s.kafkaOnly }

// streamScenarios runs every scenario on a few events and on many. They share a server in each trial, to save time.
func streamScenarios(ctx context.Context, l *lab) (rows []report.Row, err error) {
	var inputs []scenarioInput
	for i, s := range slices.Concat(scenarioFamilies...) {
		inputs = append(inputs, scenarioInput{
			scenario: s,
			few:      s.input(fewEvents).named(fmt.Sprint("few_", i)),
			many:     s.input(l.size(s.large)).named(fmt.Sprint("many_", i)),
		})
	}
	stacks := []rig.Stack{rig.Embedded, rig.Kafka}
	var contenders []*contender
	for _, stack := range stacks {
		contenders = append(contenders, newContender(string(stack), runScenarios(stack, inputs)))
	}
	if err := l.runInTurn(ctx, contenders...); err != nil {
		return nil, err
	}
	for i, c := range contenders {
		for _, family := range scenarioFamilies {
			for _, s := range family[1:] {
				if s.runsOn(stacks[i]) {
					rows = append(rows, s.rows(c, family[0])...)
				}
			}
		}
	}
	return rows, nil
}

func (s scenario) rows(c *contender, usual scenario) []report.Row {
	against := func(ours, theirs metric) report.Row {
		row := report.Row{Path: ours.name, Ours: c.series(ours), Theirs: c.series(theirs)}
		row.Theirs.Name = theirs.name
		return row
	}
	return []report.Row{against(s.largeRate(), usual.largeRate()), against(s.smallTime(), usual.smallTime())}
}

// A scenarioInput is a scenario with its two feeds, which are made once for all trials.
type scenarioInput struct {
	scenario
	few, many feed
}

func runScenarios(stack rig.Stack, inputs []scenarioInput) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack})
		if err != nil {
			return nil, err
		}
		// Otherwise the first scenario would pay for a cold server, and flatter those that are compared with it.
		if _, err := overHTTP(ctx, r, server, inputs[0].many.named("warm_up")); err != nil {
			return nil, err
		}
		result := sample{}
		for _, s := range inputs {
			if !s.runsOn(stack) {
				continue
			}
			few, err := s.measure(ctx, r, server, s.few)
			if err != nil {
				return nil, err
			}
			many, err := s.measure(ctx, r, server, s.many)
			if err != nil {
				return nil, err
			}
			result[s.smallTime()] = few.Seconds()
			result[s.largeRate()] = rate(s.many.events, many)
		}
		return result, nil
	}
}

func (s scenario) measure(ctx context.Context, r *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	took, err := s.run(ctx, r, server, f)
	if err == nil {
		err = f.verify(ctx, server.Database.DB)
	}
	if err != nil {
		return 0, fmt.Errorf("%s, %d events: %w", s.name, f.events, err)
	}
	return took, nil
}

// overHTTP times the events from the first request to the last commit.
func overHTTP(ctx context.Context, _ *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	sending, err := f.declareAndSend(ctx, server)
	if err != nil {
		return 0, err
	}
	updating, err := f.update(ctx, server)
	return sending + updating, err
}

// updateAlone times the update of events that are queued already.
func updateAlone(ctx context.Context, _ *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	if _, err := f.declareAndSend(ctx, server); err != nil {
		return 0, err
	}
	return f.update(ctx, server)
}

// byCommand times "mergeq write" of a file, with its start, and the update after it.
func byCommand(ctx context.Context, r *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	file := filepath.Join(r.Dir, f.stream+".ndjson")
	if err := rig.Save(file, f.bodies...); err != nil {
		return 0, err
	}
	if err := f.declare(ctx, server); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, r.Binary, "write", "--server", server.URL, f.stream, file)
	cmd.Env = harness.Environ()
	start := time.Now()
	if _, err := harness.Run(cmd); err != nil {
		return 0, err
	}
	_, err := f.update(ctx, server)
	return time.Since(start), err
}

// byFilling applies the events to a copy of the feed's table. It then times declaring the table itself, and the update
// that fills it from the log.
func byFilling(ctx context.Context, r *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	older := f
	older.tables = []fedTable{f.tables[0].renamed(f.stream + "_older")}
	if _, err := overHTTP(ctx, r, server, older); err != nil {
		return 0, err
	}
	definition := maps.Clone(f.tables[0].definition)
	definition["start"] = "earliest"
	start := time.Now()
	if err := server.DeclareOn(ctx, f.stream, f.tables[0].name, definition); err != nil {
		return 0, err
	}
	_, err := f.update(ctx, server)
	return time.Since(start), err
}

// fromTopic times the update of a stream that reads another team's topic, which has an event in each record.
func fromTopic(ctx context.Context, r *rig.Rig, server *rig.Server, f feed) (time.Duration, error) {
	topic, err := r.ForeignTopic(ctx, slices.Concat(f.bodies...))
	if err != nil {
		return 0, err
	}
	f.settings = maps.Clone(f.settings)
	f.settings["topic"] = topic
	if err := f.declare(ctx, server); err != nil {
		return 0, err
	}
	return f.update(ctx, server)
}

// readByPrefix applies a tenantFeed, and times reading all its rows, tenant by tenant.
func readByPrefix(ctx context.Context, r *rig.Rig, server *rig.Server, f feed) (total time.Duration, err error) {
	if _, err := overHTTP(ctx, r, server, f); err != nil {
		return 0, err
	}
	rows := 0
	for tenant := range min(workload.Tenants, f.events) {
		count, took, err := readTenant(ctx, server, f.tables[0].name, tenant)
		if err != nil {
			return 0, err
		}
		rows += count
		total += took
	}
	return total, equal("rows", f.events, rows)
}

// readTenant follows the pages of one tenant's rows, and fails on a row of any other.
func readTenant(ctx context.Context, server *rig.Server, table string, tenant int) (rows int, took time.Duration, err error) {
	query := url.Values{"key": {strconv.Itoa(tenant)}, "limit": {"500"}}
	for {
		reply, err := server.Call(ctx, http.MethodGet, "/v1/tables/"+table+"/rows?"+query.Encode(), nil)
		if err != nil {
			return 0, 0, err
		}
		took += reply.Took
		for _, owner := range reply.Get("rows.#.tenant").Array() {
			if err := equal("as the tenant", tenant, int(owner.Int())); err != nil {
				return 0, 0, err
			}
			rows++
		}
		next := reply.Get("next").String()
		if next == "" {
			return rows, took, nil
		}
		query.Set("cursor", next)
	}
}
