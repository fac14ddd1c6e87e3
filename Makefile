VERSION ?= $(shell scripts/version)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mergeq/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

SHELL_SCRIPTS = $(shell find . -name .git -prune -o -type f -perm -u+x \
	-exec awk 'NR == 1 { exit !/^.!.*[ \/](ba)?sh$$/ }' {} \; -print)

# Two steps, because eval "$(...)" alone would hide a failure to start.
WITH_SERVICES = services=$$(scripts/services up) && eval "$$services" &&

.PHONY: help build test lint bench bench-peers chaos dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./mergeq
	go build -trimpath -ldflags '-X main.version=$(VERSION)' -o mergeq ./cmd/mergeq

# CI=true turns a test's missing back end from a skip into a failure.
test: ## Run every test with the race detector, on Kafka, Redis and PostgreSQL too
	@scripts/require gcc java mvn redis-server initdb pgbouncer chromium
	$(WITH_SERVICES) CI=true go test -race -count=1 -timeout=30m $(ARGS) ./...

lint: $(GOLANGCI) ## Run golangci-lint, go vet, go mod tidy -diff and shellcheck
	@scripts/require gcc shellcheck
	$(GOLANGCI) run
	go vet ./...
	go mod tidy -diff
	shellcheck $(SHELL_SCRIPTS)

bench: ## Time intake and update
	$(WITH_SERVICES) go run ./bench $(ARGS)

bench-peers: ## Time mergeq beside other tools
	$(WITH_SERVICES) go run ./bench peers $(ARGS)

chaos: ## Inject faults under load, then audit the result
	$(WITH_SERVICES) go run ./internal/chaos $(ARGS)

dist: build ## Write a tar.gz and a Debian package to dist/
	scripts/dist ./mergeq '$(VERSION)'

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
