package httpapi

import (
	"cmp"
	_ "embed" // For the OpenAPI document.
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"
	"github.com/goccy/go-yaml"

	"mergeq/httpapi/dashboard"
	"mergeq/service/fault"
)

//go:embed openapi.yaml
var openAPISource []byte

var openAPIDocument = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON(openAPISource) })

func (a *API) openAPI(c *call) error {
	document, err := openAPIDocument()
	if err == nil {
		c.send(http.StatusOK, jsonType, document)
	}
	return err
}

func (a *API) dashboard(c *call) error {
	name := cmp.Or(chi.URLParam(c.r, "file"), dashboard.Index)
	if file := dashboard.File(name); file != nil {
		return c.delegate(file)
	}
	return fault.New(fault.NotFound, "the dashboard has no file %.80q", name)
}
