package main

import (
	"context"
	"math/rand/v2"
	"slices"

	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

// A fault breaks something, and returns once that has happened. The run starts again what it leaves dead.
type fault struct {
	name string
	// weight is how often it comes in one round of the schedule. Slow faults have a low one.
	weight int
	inject func(context.Context, *testbed) error
}

// A testbed is what a fault acts on.
type testbed struct {
	*stack.Stack
	traffic *traffic.Traffic
	random  *rand.Rand
}

// faultsFor returns every fault that a stack can suffer.
func faultsFor(st *stack.Stack) []fault {
	faults := []fault{{name: "kill", weight: 6, inject: kill}}
	for _, point := range crashpoint.All {
		faults = append(faults, fault{name: "kill " + point, weight: 6, inject: killAt(point)})
	}
	if st.Disk != nil {
		faults = append(faults, diskFaults...)
	}
	if st.Kafka != nil {
		return slices.Concat(faults, clusterFaults(), secondOnCluster)
	}
	return append(faults, secondOnEmbedded...)
}

var diskFaults = []fault{
	{name: "full disk", weight: 4, inject: fillDisk},
	{name: "kill on a full disk", weight: 2, inject: killOnFullDisk},
}

func clusterFaults() []fault {
	faults := []fault{{name: "freeze", weight: 4, inject: freeze}}
	for _, point := range crashpoint.All {
		faults = append(faults, fault{name: "freeze " + point, weight: 3, inject: freezeAt(point)})
	}
	return append(faults,
		fault{name: "freeze before-commit until evicted", weight: 1, inject: freezeUntilEvicted},
		fault{name: "freeze in an insert until evicted", weight: 1, inject: freezeInsideInsert},
		fault{name: "kill the partition leader", weight: 2, inject: killLeader},
		fault{name: "restart all brokers", weight: 1, inject: killBrokers},
		fault{name: "wipe Redis", weight: 6, inject: wipeRedis},
		fault{name: "restart Redis empty", weight: 4, inject: killRedis},
		fault{name: "roll back Redis", weight: 6, inject: rollBackRedis},
		fault{name: "crash the database", weight: 4, inject: crashDatabase},
		fault{name: "shut down the database", weight: 2, inject: shutDownDatabase},
		fault{name: "cut before COMMIT", weight: 8, inject: cutAt(stack.BeforeCommit)},
		fault{name: "cut after COMMIT", weight: 8, inject: cutAt(stack.AfterCommit)},
		fault{name: "restore an older backup", weight: 2, inject: restoreBackup},
		fault{name: "restart in a database outage", weight: 2, inject: restartInOutage},
	)
}

// schedule returns count faults, in shuffled rounds. The first round has each fault once, so that a short run
// misses as few as it can. The later rounds have each by its weight.
func schedule(faults []fault, count int, random *rand.Rand) []fault {
	var weighted []fault
	for _, f := range faults {
		weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
	}
	var scheduled []fault
	round := slices.Clone(faults)
	for len(scheduled) < count {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		scheduled = append(scheduled, round...)
		round = weighted
	}
	return scheduled[:count]
}
