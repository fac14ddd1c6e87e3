VERSION ?= $(shell scripts/version)

# Applications' SQLite files use full-text search and the maths functions, which the driver leaves out by default.
TAGS := sqlite_fts5,sqlite_math_functions

GOLANGCI_VERSION := v2.15.0
OAPI_CODEGEN_VERSION := v2.9.0
TYPESCRIPT_VERSION := $(shell sed -n 's/.*typescript@\([0-9.]*\).*/\1/p' client/typescript/package.json)
NODE_TYPES_VERSION := 20.19.9
BIOME_VERSION := 2.6.12
SCHEMATHESIS_VERSION := 4.32.5
RUFF_VERSION := 0.17.8
MYPY_VERSION := 2.5.0

TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mergeq
GOLANGCI := $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
OAPI_CODEGEN := $(TOOLS)/oapi-codegen-$(OAPI_CODEGEN_VERSION)/oapi-codegen
TSC := $(TOOLS)/typescript-$(TYPESCRIPT_VERSION)/node_modules/.bin/tsc
BIOME := $(TOOLS)/biome-$(BIOME_VERSION)/node_modules/.bin/biome
SCHEMATHESIS := $(TOOLS)/schemathesis-$(SCHEMATHESIS_VERSION)/bin/schemathesis
RUFF := $(TOOLS)/ruff-$(RUFF_VERSION)/bin/ruff
MYPY := $(TOOLS)/mypy-$(MYPY_VERSION)/bin/mypy

# The pattern ./... leaves out testdata, where the clients' scenario has its Go driver.
GO_PACKAGES := ./... ./test/acceptance/clients/testdata
SHELL_SCRIPTS = $(shell find . \( -name .git -o -name .venv -o -name node_modules \) -prune -o -type f -perm -u+x \
	-exec awk 'NR == 1 { exit !/^.!.*[ \/](ba)?sh$$/ }' {} \; -print)

# Two steps, because eval "$(...)" alone would hide a failure to start.
WITH_SERVICES = services=$$(scripts/services up) && eval "$$services" &&

# The generator's first two lines are a package comment, and the package has its own.
PRINT_TYPES = types=$$($(OAPI_CODEGEN) -config client/codegen/config.yaml httpapi/openapi.yaml) && printf '%s\n' "$$types" | sed 1,2d

# Installs a version of the tool that the target names, in a virtual environment of its own.
PIP_INSTALL = scripts/require venv && python3 -m venv $(abspath $(@D)/..) && $(@D)/pip install --quiet $(@F)==$(1)

# Installs an npm package, in the folder whose node_modules/.bin has the target.
NPM_INSTALL = scripts/require node npm && npm install --loglevel error --ignore-scripts --no-audit --no-fund --prefix $(abspath $(@D)/../..) $(1)

.PHONY: help build generate lint-generated test test-python test-typescript lint lint-python lint-typescript check-api bench bench-peers chaos dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./mergeq
	go build -tags $(TAGS) -trimpath -ldflags '-X main.version=$(VERSION)' -o mergeq ./cmd/mergeq

generate: $(OAPI_CODEGEN) ## Generate client/types.gen.go from httpapi/openapi.yaml
	$(PRINT_TYPES) > client/types.gen.go

# CI=true turns a test's missing back end from a skip into a failure. Only MySQL may be missing, as Debian lacks it.
test: test-python test-typescript ## Run every test, the Go ones with the race detector, on Kafka, Redis, PostgreSQL, MariaDB and MySQL too
	@scripts/require gcc curl java javac mvn redis-server initdb hll pgbouncer chromium promtool kcat venv node npm
	$(WITH_SERVICES) CI=true go test -tags $(TAGS) -race -pgo=off -count=1 -timeout=40m $(ARGS) ./...

test-python: ## Run the Python client's own tests
	@scripts/require python3 openssl
	cd client/python && PYTHONPATH=src python3 -B -m unittest discover -s tests

# They build the package first, so they run in a copy.
test-typescript: ## Run the TypeScript client's own tests
	@scripts/require node npm openssl
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && cp -R client/typescript/. "$$copy" && cd "$$copy" && npm test

lint: $(GOLANGCI) lint-generated lint-python lint-typescript ## Run golangci-lint, go vet, go mod tidy -diff, shellcheck, checkstyle and the three below
	@scripts/require gcc shellcheck checkstyle
	$(GOLANGCI) run $(GO_PACKAGES)
	go vet $(GO_PACKAGES)
	go mod tidy -diff
	shellcheck $(SHELL_SCRIPTS)
	@# Checkstyle exits with 0 after warnings, which is all that Google's rules give.
	report=$$(checkstyle -c /google_checks.xml test/harness/*.java) && ! echo "$$report" | grep WARN

lint-generated: $(OAPI_CODEGEN) ## Fail if "make generate" would change anything
	$(PRINT_TYPES) | diff -u client/types.gen.go -

lint-python: $(RUFF) $(MYPY) ## Check the types, style and format of all the Python
	@scripts/require venv
	$(RUFF) check --no-cache
	$(RUFF) format --no-cache --diff --exclude '*.md'
	scripts/check-types python $(MYPY) $(TOOLS)/mypy-cache

lint-typescript: $(TSC) $(BIOME) ## The same for all the TypeScript and JavaScript, and the dashboard's CSS
	@scripts/require node npm
	$(BIOME) check --error-on-warnings
	scripts/check-types typescript $(TSC) $(NODE_TYPES_VERSION)

check-api: build $(SCHEMATHESIS) ## Run Schemathesis against scratch servers on both stacks
	@scripts/require curl psql
	env -u MERGEQ_KAFKA -u MERGEQ_REDIS -u MERGEQ_DATABASE scripts/check-api ./mergeq $(SCHEMATHESIS) $(ARGS)
	$(WITH_SERVICES) scripts/check-api ./mergeq $(SCHEMATHESIS) $(ARGS)

bench: ## Time intake and update
	$(WITH_SERVICES) go run -tags $(TAGS) ./bench $(ARGS)

bench-peers: ## Time mergeq beside other tools
	$(WITH_SERVICES) go run -tags $(TAGS) ./bench peers $(ARGS)

chaos: ## Inject faults under load, then audit the result
	@scripts/require gcc java mvn redis-server initdb mariadbd
	go run -tags $(TAGS) ./test/chaos $(ARGS)

dist: build ## Write a tar.gz, a Debian package, and the clients' wheel and npm package to dist/
	scripts/dist ./mergeq '$(VERSION)'

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(OAPI_CODEGEN):
	GOBIN=$(@D) go install github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@$(OAPI_CODEGEN_VERSION)

$(TSC):
	$(call NPM_INSTALL,typescript@$(TYPESCRIPT_VERSION))

$(BIOME):
	$(call NPM_INSTALL,@biomejs/biome@$(BIOME_VERSION))

$(SCHEMATHESIS):
	$(call PIP_INSTALL,$(SCHEMATHESIS_VERSION))

$(RUFF):
	$(call PIP_INSTALL,$(RUFF_VERSION))

$(MYPY):
	$(call PIP_INSTALL,$(MYPY_VERSION))
