package memory_test

import (
	"testing"

	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/offsetstore/offsetstoretest"
)

func TestConformance(t *testing.T) {
	offsetstoretest.Run(t, func(*testing.T) offsetstore.Store { return memory.New() })
}
