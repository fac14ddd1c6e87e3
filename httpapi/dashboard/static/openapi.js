// Reading an OpenAPI document: its references, its operations and the fields of its schemas.

/** @typedef {Record<string, any>} Part Any object of the document. */
/** @typedef {Part & {method: string, path: string, parameters: Part[]}} Operation */

/**
 * Follows a part's `$ref`. What is written beside the reference overrides what it points to.
 * @param {Part} spec
 * @param {Part} part
 * @returns {Part}
 */
export function resolve(spec, part) {
  const { $ref, ...own } = part;
  if (!$ref) return part;
  const [, , section, name] = $ref.split("/");
  return { ...resolve(spec, spec.components[section][name]), ...own };
}

/**
 * Lists the operations, each with its path's parameters before its own.
 * @param {Part} spec
 * @returns {Operation[]}
 */
export function operations(spec) {
  return Object.entries(spec.paths).flatMap(([path, { parameters: shared = [], ...methods }]) => {
    return ["get", "put", "post", "delete"]
      .filter((method) => method in methods)
      .map((method) => {
        const operation = methods[method];
        const parameters = [...shared, ...(operation.parameters ?? [])].map((part) => resolve(spec, part));
        return { ...operation, method: method.toUpperCase(), path, parameters };
      });
  });
}

/**
 * Lists a schema's fields, with those of the schemas that it extends. They are in the order of their `x-order`,
 * and otherwise the required ones come first.
 * @param {Part} spec
 * @param {Part} schema
 * @returns {Part[]}
 */
export function fieldsOf(spec, schema) {
  const { allOf = [], required = [], properties } = resolve(spec, schema);
  const inherited = allOf.map((/** @type {Part} */ member) => resolve(spec, member).properties);
  const entries = Object.entries(Object.assign({}, ...inherited, properties));
  const fields = entries.map(([name, schema]) => ({ name, schema, required: required.includes(name) }));
  const rank = (/** @type {Part} */ field) => field.schema["x-order"] ?? (field.required ? 0 : fields.length);
  return fields.sort((a, b) => rank(a) - rank(b));
}
