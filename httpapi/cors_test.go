package httpapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOriginsAreSpelledAsBrowsersSendThem(t *testing.T) {
	for given, want := range map[string]string{
		"HTTPS://App.Example.com/": "https://app.example.com",
		"https://a.example:443":    "https://a.example",
		"http://a.example:80/":     "http://a.example",
		"http://a.example:443":     "http://a.example:443",
		"http://localhost:03000":   "http://localhost:3000",
		"http://[0:0::1]:3000":     "http://[::1]:3000",
		"capacitor://localhost":    "capacitor://localhost",
		"https://*.example.com":    "https://*.example.com",
		"*":                        "*",
	} {
		for _, typed := range []string{given, " " + given + " "} {
			origins, err := ParseOrigins([]string{typed}, true)
			require.NoError(t, err)
			assert.Equal(t, []string{want}, origins)
		}
	}
}

func TestOriginsThatCouldNeverMatchOrMatchTooMuchAreRefused(t *testing.T) {
	for given, want := range map[string]string{
		"":                        "a scheme",
		"example.com":             "a scheme",
		"localhost:3000":          "a scheme",
		"file:///page.html":       "a scheme",
		"http://localhost:*":      "a scheme",
		"NULL":                    "sandboxed",
		"https://a.example/app":   "use https://a.example",
		"https://a.example?":      "no path",
		"https://ann@a.example":   "no path",
		"https://a.example:70000": "port",
		"https://bücher.example":  "punycode",
		"https://*example.com":    "wildcard",
		"https://example.*":       "wildcard",
		"https://*.com":           "wildcard",
		"https://*":               "wildcard",
	} {
		_, err := ParseOrigins([]string{given}, true)
		assert.ErrorContains(t, err, want, given)
	}
	for _, wildcard := range []string{"*", "https://*.example.com"} {
		_, err := ParseOrigins([]string{"https://a.example", wildcard}, false)
		assert.ErrorContains(t, err, "without tokens")
	}
}
