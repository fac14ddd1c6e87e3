# How "make generate" turns the schemas of httpapi/openapi.yaml into client/types.gen.go. Paths start at the repository's root.
package: client
generate:
  models: true
additional-imports:
  - package: github.com/go-json-experiment/json/jsontext
compatibility:
  always-prefix-enum-values: true
output-options:
  overlay:
    path: client/codegen/overlay.yaml
  skip-prune: true
  skip-enum-validate: true
  name-normalizer: ToCamelCaseWithInitialisms
  additional-initialisms: [MS, OK]
  type-mapping:
    number:
      default: {type: float64}
  # An optional field is a plain value that is left out when it is zero. The overlay lists those that need a pointer.
  # The tag is never omitempty, which in this JSON library would also leave out an empty array.
  prefer-skip-optional-pointer: true
  prefer-skip-optional-pointer-with-omitzero: true
  struct-tags:
    tags:
      - {name: json, template: "{{.FieldName}}{{if or .IsOptional .OmitZero}},omitzero{{end}}"}
