// Package dashboard holds the web page at the server's root: plain ES modules and CSS,
// served as they are written. The files hold no data, which the page gets from the API.
//
// In the folder static, main.js polls the server and shows either overview.js or table.js, whose tabs are
// partitions.js, history.js, records.js, rows.js and rejects.js. live.js turns each poll into figures, which
// series.js keeps and charts.js draws. Each file begins with a line that says its job.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"time"
)

// Index is the name of the page itself.
const Index = "index.html"

// policy allows only the server's own files and API. With no trusted types, the browser
// refuses every way of turning a string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var static embed.FS

// File returns a handler for one of the dashboard's files, or nil if there is none of that name.
func File(name string) http.Handler {
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Browsers must ask each time, or an upgrade could leave them with modules of two versions.
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	})
}
