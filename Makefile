VERSION ?= $(shell scripts/version)

# Applications' SQLite files use full-text search and the maths functions, which the driver leaves out by default.
TAGS := sqlite_fts5,sqlite_math_functions

GOLANGCI_VERSION := v2.15.0
OAPI_CODEGEN_VERSION := v2.9.0
TYPESCRIPT_VERSION := 7.1.2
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

PYTHON_SOURCES := bench/peer/clickhouse
SHELL_SCRIPTS = $(shell find . -name .git -prune -o -type f -perm -u+x \
	-exec awk 'NR == 1 { exit !/^.!.*[ \/](ba)?sh$$/ }' {} \; -print)

# Two steps, because eval "$(...)" alone would hide a failure to start.
WITH_SERVICES = services=$$(scripts/services up) && eval "$$services" &&

# The generator's first two lines are a package comment, and the package has its own.
PRINT_TYPES = types=$$($(OAPI_CODEGEN) -config client/codegen/config.yaml httpapi/openapi.yaml) && printf '%s\n' "$$types" | sed 1,2d

# Installs a version of the tool that the target names, in a virtual environment of its own.
PIP_INSTALL = scripts/require venv && python3 -m venv $(abspath $(@D)/..) && $(@D)/pip install --quiet $(@F)==$(1)

.PHONY: help build generate lint-generated test lint lint-dashboard lint-python check-api bench bench-peers chaos dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./mergeq
	go build -tags $(TAGS) -trimpath -ldflags '-X main.version=$(VERSION)' -o mergeq ./cmd/mergeq

generate: $(OAPI_CODEGEN) ## Generate client/types.gen.go from httpapi/openapi.yaml
	$(PRINT_TYPES) > client/types.gen.go

# CI=true turns a test's missing back end from a skip into a failure. Only MySQL may be missing, as Debian lacks it.
test: ## Run every test with the race detector, on Kafka, Redis, PostgreSQL, MariaDB and MySQL too
	@scripts/require gcc curl java javac mvn redis-server initdb hll pgbouncer chromium promtool kcat
	$(WITH_SERVICES) CI=true go test -tags $(TAGS) -race -pgo=off -count=1 -timeout=40m $(ARGS) ./...

lint: $(GOLANGCI) lint-generated lint-dashboard lint-python ## Run golangci-lint, go vet, go mod tidy -diff, shellcheck, checkstyle and the three below
	@scripts/require gcc shellcheck checkstyle
	$(GOLANGCI) run
	go vet ./...
	go mod tidy -diff
	shellcheck $(SHELL_SCRIPTS)
	@# Checkstyle exits with 0 after warnings, which is all that Google's rules give.
	report=$$(checkstyle -c /google_checks.xml test/harness/*.java) && ! echo "$$report" | grep WARN

lint-generated: $(OAPI_CODEGEN) ## Fail if "make generate" would change anything
	$(PRINT_TYPES) | diff -u client/types.gen.go -

lint-dashboard: $(TSC) $(BIOME) ## Check the dashboard's types, style and format
	$(TSC) --project httpapi/dashboard
	cd httpapi/dashboard && $(BIOME) check --error-on-warnings

# chdb is several hundred megabytes, so only the benchmark installs it, and mypy goes without its types.
lint-python: $(RUFF) $(MYPY) ## Check the Python's types, style and format
	$(RUFF) check --no-cache --extend-select E,W,I,B,UP,SIM,ANN $(PYTHON_SOURCES)
	$(RUFF) format --no-cache --diff $(PYTHON_SOURCES)
	$(MYPY) --strict --ignore-missing-imports --cache-dir $(TOOLS)/mypy-cache $(PYTHON_SOURCES)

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

dist: build ## Write a tar.gz and a Debian package to dist/
	scripts/dist ./mergeq '$(VERSION)'

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(OAPI_CODEGEN):
	GOBIN=$(@D) go install github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@$(OAPI_CODEGEN_VERSION)

$(TSC):
	@scripts/require npm
	npm install --silent --ignore-scripts --prefix $(@D)/../.. typescript@$(TYPESCRIPT_VERSION)

$(BIOME):
	@scripts/require npm
	npm install --silent --ignore-scripts --prefix $(@D)/../.. @biomejs/biome@$(BIOME_VERSION)

$(SCHEMATHESIS):
	$(call PIP_INSTALL,$(SCHEMATHESIS_VERSION))

$(RUFF):
	$(call PIP_INSTALL,$(RUFF_VERSION))

$(MYPY):
	$(call PIP_INSTALL,$(MYPY_VERSION))
