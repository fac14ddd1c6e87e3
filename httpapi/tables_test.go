package httpapi

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/client"
	"mergeq/table"
)

// jsonFields lists the path of each JSON field under a type.
func jsonFields(t reflect.Type, prefix string) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var paths []string
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		paths = append(paths, prefix+name)
		paths = append(paths, jsonFields(field.Type, prefix+name+".")...)
	}
	return paths
}

// client.Definition is generated from openapi.yaml, so this holds table.Definition to the document.
func TestADefinitionHasTheFieldsOfItsSchema(t *testing.T) {
	documented := jsonFields(reflect.TypeFor[client.Definition](), "")
	assert.Contains(t, documented, "auto_update.windows.partitions")
	assert.ElementsMatch(t, documented, jsonFields(reflect.TypeFor[declaration](), ""))
	assert.ElementsMatch(t, documented, append(jsonFields(reflect.TypeFor[table.Definition](), ""), "warnings"))
}

func TestAStreamHasTheFieldsOfItsSchema(t *testing.T) {
	documented := jsonFields(reflect.TypeFor[client.StreamDefinition](), "")
	assert.ElementsMatch(t, documented, jsonFields(reflect.TypeFor[streamDeclaration](), ""))
}
