package clients

import (
	"log"
	"testing"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestMain(m *testing.M) {
	if err := testenv.RunWithMergeq(m, harness.TestBuild); err != nil {
		log.Fatal(err)
	}
}
