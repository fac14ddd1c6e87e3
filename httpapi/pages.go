package httpapi

import (
	_ "embed" // For the OpenAPI document.
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"

	"mergeq/httpapi/dashboard"
	"mergeq/service/fault"
)

//go:embed openapi.yaml
var openAPISource []byte

var openAPIDocument = sync.OnceValues(func() ([]byte, error) {
	text, err := yaml.YAMLToJSON(openAPISource)
	if err != nil {
		return nil, err
	}
	// A key that overrides a merged one comes out twice. Decoding keeps the later.
	var document any
	if err := json.Unmarshal(text, &document, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	return json.Marshal(document, json.Deterministic(true))
})

func (a *API) getOpenAPI(c *call) error {
	document, err := openAPIDocument()
	if err != nil {
		return err
	}
	c.send(http.StatusOK, jsonType, document)
	return nil
}

func (a *API) getDashboard(c *call) error { return c.sendDashboardFile(dashboard.Index) }

func (a *API) getDashboardFile(c *call) error { return c.sendDashboardFile(chi.URLParam(c.r, "file")) }

func (c *call) sendDashboardFile(name string) error {
	file := dashboard.File(name)
	if file == nil {
		return fault.New(fault.NotFound, "the dashboard has no file %.80q", name)
	}
	return c.delegate(file)
}
