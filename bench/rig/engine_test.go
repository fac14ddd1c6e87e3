package rig

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAContenderGoesWithoutTLSUnlessTheURLAsksForIt(t *testing.T) {
	const base = "mysql://user:p%40ss@host/name"
	for given, want := range map[string]string{
		"":                    "?ssl-mode=DISABLED",
		"?connect-timeout=10": "?connect-timeout=10&ssl-mode=DISABLED",
		"?ssl-mode=REQUIRED":  "?ssl-mode=REQUIRED",
		"?ssl-ca=ca.pem":      "?ssl-ca=ca.pem",
	} {
		got, err := MySQL.contenderURL(base + given)
		require.NoError(t, err)
		require.Equal(t, base+want, got)
	}
}
