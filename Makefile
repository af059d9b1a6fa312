GOLANGCI_LINT_VERSION := v2.12.2
WORKFLOWCHECK_VERSION := v0.6.0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lethe/tools
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
WORKFLOWCHECK := $(TOOLS)/workflowcheck-$(WORKFLOWCHECK_VERSION)/workflowcheck

export CGO_ENABLED := 0

.PHONY: build demo down test test-unit test-all lint

build:
	go build -o bin/ ./cmd/...

demo: build
	bin/lethe-dev demo

down: build
	bin/lethe-dev down

# The end-to-end tests install and start their own servers, and mostly wait on them.
test:
	go test -count=1 -parallel 4 -timeout 30m ./...

test-unit:
	go test $$(go list ./... | grep -v '/tests$$')

# The build tag adds the tests that take too long for every change.
test-all:
	go test -count=1 -parallel 4 -timeout 60m -tags long ./...

lint: $(GOLANGCI_LINT) $(WORKFLOWCHECK)
	$(GOLANGCI_LINT) run --build-tags long ./...
	go vet -tags long ./...
	$(WORKFLOWCHECK) ./workflows/

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(WORKFLOWCHECK):
	GOBIN=$(@D) go install go.temporal.io/sdk/contrib/tools/workflowcheck@$(WORKFLOWCHECK_VERSION)
