package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/internal/testenv"
	"mergeq/target"
	"mergeq/target/postgres"
	"mergeq/target/targettest"
)

func TestConformance(t *testing.T) {
	url := testenv.Postgres(t)
	targettest.Run(t, func(namespace string) (target.Engine, error) { return postgres.Open(url, namespace) })
}

func TestABadURLIsNotQuoted(t *testing.T) {
	_, err := postgres.Open("postgres://user:hunter2%zz@localhost/name", "mergeq")
	require.ErrorContains(t, err, "not valid")
	require.NotContains(t, err.Error(), "hunter2")
}
