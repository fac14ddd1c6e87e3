package httpapi

import "slices"

// An Operation is what the OpenAPI document must say of a route.
type Operation struct{ Parameters, Scopes []string }

// Operations returns the routes, by "METHOD path".
func Operations() map[string]Operation {
	operations := map[string]Operation{}
	for _, route := range new(API).routes() {
		operation := Operation{Parameters: slices.Sorted(slices.Values(route.parameters))}
		for _, scope := range route.scopes {
			operation.Scopes = append(operation.Scopes, string(scope))
		}
		operations[route.method+" "+route.path] = operation
	}
	return operations
}

// Statuses holds the status of each error code.
var Statuses = statuses

// EventKinds lists the values of the parameter kind.
var EventKinds = eventKinds

// MaxWorkbooks is how many exports to Excel may run at once.
const MaxWorkbooks = maxWorkbooks
