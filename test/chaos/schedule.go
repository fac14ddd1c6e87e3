package main

import (
	"context"
	"math/rand/v2"
	"slices"

	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

// A fault breaks something, and returns once that has happened. What it leaves dead is started again for it.
type fault struct {
	name string
	// weight is how many of it a deck holds. Slow faults have few.
	weight int
	inject func(context.Context, *scene) error
}

// A scene is what a fault acts on.
type scene struct {
	*stack.Stack
	traffic *traffic.Traffic
	random  *rand.Rand
}

// faultsFor returns every fault that a stack can suffer.
func faultsFor(on *stack.Stack) []fault {
	faults := []fault{{"kill", 6, kill}}
	for _, point := range crashpoint.All {
		faults = append(faults, fault{"kill " + point, 6, killAt(point)})
	}
	if on.Disk != nil {
		faults = append(faults, diskFaults...)
	}
	if on.Kafka != nil {
		return slices.Concat(faults, clusterFaults(), secondOnCluster)
	}
	return append(faults, secondOnEmbedded...)
}

var diskFaults = []fault{{"full disk", 4, fillDisk}, {"kill on a full disk", 2, killOnFullDisk}}

func clusterFaults() []fault {
	faults := []fault{{"freeze", 4, freeze}}
	for _, point := range crashpoint.All {
		faults = append(faults, fault{"freeze " + point, 3, freezeAt(point)})
	}
	return append(faults,
		fault{"freeze before-commit until evicted", 1, freezeUntilEvicted},
		fault{"freeze inside COPY until evicted", 1, freezeInsideCopy},
		fault{"kill the partition leader", 2, killLeader},
		fault{"restart all brokers", 1, killBrokers},
		fault{"wipe Redis", 6, wipeRedis},
		fault{"restart Redis empty", 4, killRedis},
		fault{"roll back Redis", 6, rollBackRedis},
		fault{"crash PostgreSQL", 4, crashPostgres},
		fault{"cut before COMMIT", 8, cutAt(stack.BeforeCommit)},
		fault{"cut after COMMIT", 8, cutAt(stack.AfterCommit)},
		fault{"restore an older backup", 2, restoreBackup},
		fault{"restart in a database outage", 2, restartInOutage},
	)
}

// schedule deals count faults: first one of each, so that a short run misses as few as it can, then by weight.
func schedule(faults []fault, count int, random *rand.Rand) []fault {
	var dealt, deck []fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	for hand := slices.Clone(faults); len(dealt) < count; hand = deck {
		random.Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
		dealt = append(dealt, hand...)
	}
	return dealt[:count]
}
