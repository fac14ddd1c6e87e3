// Package dashboard holds the web page at the server's root: plain ES modules and CSS,
// served as they are written. The files hold no data, which the page gets from the API.
//
// In the folder static, each file begins with a line that says its job. They fall into these groups:
//
//   - The frame. main.js shows the page that the address asks for (address.js, scroll.js), as far as the token
//     allows (signin.js, rights.js). poller.js asks for figures each second, and header.js says if they are live.
//   - The figures. live.js turns each poll into a step, which series.js keeps and charts.js draws.
//   - The first page. overview.js has the guide to a new server (guide.js) and the list (list.js, trouble.js).
//   - A table's page. table.js has the actions, and a file for each tab.
//   - Ready requests. sample.js makes a write from definitions, snippets.js spells it in each language,
//     and requests.js shows it.
//   - The API's reference. reference.html is a page of its own, which reference.js fills from the OpenAPI
//     document (openapi.js, markdown.js) with a card for each route and schema (reference-route.js, reference-schema.js).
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
