# What only Go needs to know of the schemas. It is laid over httpapi/openapi.yaml for the generator, and is never served.
overlay: 1.0.0
info: {title: mergeq's Go types, version: "1"}
actions:
  - description: Only the schemas become types.
    target: $.paths.*
    remove: true
  - target: $.components['parameters','requestBodies','responses']
    remove: true

  - description: Null must differ from zero.
    target: $.components.schemas..[?@.type[1] == 'null']
    update: {x-go-type-skip-optional-pointer: false}

  - description: In these optional fields, absent must differ from zero.
    target: $.components.schemas.Problem.properties['index','envelope','skipped','repeated','applied','expect','trimmed','gap']
    update: &pointer {x-go-type-skip-optional-pointer: false}
  - {target: $.components.schemas.Definition.properties.auto_update, update: *pointer}
  - {target: $.components.schemas.StreamDefinition.properties.auto_update, update: *pointer}
  - {target: $.components.schemas.Column.properties.quantile, update: *pointer}
  - {target: $.components.schemas.Receipt.properties.rejected, update: *pointer}
  - {target: "$.components.schemas.Report.allOf[1].properties.error", update: *pointer}
  - {target: $.components.schemas.SeekRequest.properties.expect, update: *pointer}

  - description: A server of an earlier release sends no last_id.
    target: $.components.schemas.RejectPage.properties.last_id
    update: {x-go-type: "*int64"}

  - description: These stay JSON text, which keeps the order of fields and the digits of numbers.
    target: $.components.schemas['Write','Writes','Event','WriteID']
    update: &text {x-go-type: jsontext.Value}
  - {target: $.components.schemas.RowPage.properties.rows.items, update: *text}
  - {target: $.components.schemas.Record.properties.value, update: *text}
  - {target: $.components.schemas.Record.properties.writes, update: {x-go-type: "[]jsontext.Value"}}
  - {target: $.components.schemas.Reject.properties.write, update: {x-go-type: jsontext.Value, x-omitzero: true}}
  - {target: $.components.schemas.SeekRequest.properties.to, update: *text}
  - {target: $.components.schemas.Definition.properties.where, update: *text}
  - {target: "$.components.schemas.Column.properties['value','default','at_least','at_most']", update: *text}
