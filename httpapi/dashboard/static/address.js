// The address holds the reader's place, so that Back, a reload and a shared link all return to it.
// It is #/?CHOICES for the list, and #/tables/NAME/TAB?CHOICES for a table.

/** Returns what the address asks for. The table and the tab are empty where it names none. */
export function place() {
  const [path, query] = location.hash.split("?");
  const [, , table = "", tab = ""] = path.split("/");
  return { path, table, tab, choices: new URLSearchParams(query) };
}

/**
 * Changes some of the choices in the address, without adding a step to the browser's history. An empty one is removed.
 * @param {Record<string, string | string[]>} changes
 */
export function remember(changes) {
  const { path, choices } = place();
  for (const [name, value] of Object.entries(changes)) {
    choices.delete(name);
    if (value === "") continue;
    for (const item of [value].flat()) choices.append(name, item);
  }
  const query = choices.size > 0 ? `?${choices}` : "";
  history.replaceState(history.state, "", `${path || "#/"}${query}`);
}
