# `make help` lists the targets. Tools are installed into .bin, outside go.mod.

LINT_VERSION := v2.12.2
BUN_VERSION := 1.4.4
NFPM_VERSION := v2.48.0
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
LINT := .bin/golangci-lint-$(LINT_VERSION)/golangci-lint
NFPM := .bin/nfpm-$(NFPM_VERSION)/nfpm
APIDIFF := .bin/apidiff-$(APIDIFF_VERSION)/apidiff

# The last release. What it exported must keep compiling.
RELEASED := 16562491a14bde09ead1b8e1cf3d4ee375bc56c8

VERSION  ?= $(shell sed -n 's/^var String = "\(.*\)"/\1/p' internal/version/version.go)
FUZZTIME ?= 5m
SIMTIME  ?= 10m
# The race detector needs cgo, and so a C compiler.
RACE     ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC) >/dev/null && echo -race)
# Every build tag that hides code from a plain `go build`.
TAGS     := interop,soak,differential

.DEFAULT_GOAL := build
.PHONY: help build test plain cross lint api interop differential example dist bench compare fuzz soak simulate clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build ./xtomp
	go build -ldflags '-X xtomp/internal/version.String=$(VERSION)' -o xtomp .

test: ## Run the tests, with the race detector if there is a C compiler
	go test $(RACE) ./...

plain: ## Run the loop's tests on the reactor that macOS and Windows have
	go test $(RACE) -tags xtomp_plain ./loop ./loop/looptest ./loop/internal/reactor
	go test $(RACE) -tags poll_opt -run Example ./loop

# Nothing that is built here is run, so it is not optimised, which takes longer.
# Some tests need Linux, so an overlay hides the tests from vet.
cross: ## Build and vet for macOS and Windows
	mkdir -p .bin
	printf '{"Replace":{%s}}' "$$(find * -name '*_test.go' | sed 's/.*/"&":""/' | paste -sd, -)" >.bin/no-tests.json
	for target in darwin/arm64 windows/amd64; do \
		export GOOS=$${target%/*} GOARCH=$${target#*/}; \
		go build -gcflags 'all=-N -l' -o /dev/null . && go vet -overlay .bin/no-tests.json -gcflags 'all=-N -l' ./... || exit; \
	done

# The linter's cache is keyed by content but holds absolute paths. Shared between
# checkouts, it looks for //nolint comments in the other one, which may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.bin/lint-cache
lint: $(LINT) ## Run go vet and golangci-lint on all code
	go vet -tags $(TAGS) ./...
	$(LINT) run --allow-parallel-runners --build-tags $(TAGS) ./...

api: $(APIDIFF) ## Fail if an exported name of the last release has gone or changed
	APIDIFF='$(CURDIR)/$(APIDIFF)' .ci/api $(RELEASED)

interop: ## Install real STOMP clients and Chromium, and test with them
	test/interop/install.sh
	go test -tags interop -count=1 -parallel 4 -timeout 5m ./test/interop $(ARGS)

example: build ## Run the example web application on http://127.0.0.1:8000/ (needs Node.js)
	cd docs/example && npm ci --ignore-scripts --no-audit --no-fund && XTOMP='$(CURDIR)/xtomp' node start.js

differential: ## Compare a dialect with a real broker of your own (see test/differential/doc.go)
	go test -tags differential -count=1 -timeout 0 ./test/differential $(ARGS)

dist: $(NFPM) ## Build archives for each system, and Debian packages, into dist/ (VERSION=1.2.3)
	NFPM=$(NFPM) deploy/dist.sh '$(VERSION)'

bench: build ## Measure fan-out (ARGS are passed on)
	./xtomp bench fanout $(ARGS)

compare: build ## Measure xtomp beside other brokers (ARGS are passed on)
	go build -o .bin/nats-server github.com/nats-io/nats-server/v2
	-test -x .bin/node_modules/.bin/bun || npm install --prefix .bin --no-save --no-audit --no-fund bun@$(BUN_VERSION)
	PATH='$(CURDIR)/.bin:$(CURDIR)/.bin/node_modules/.bin':"$$PATH" ./xtomp bench compare $(ARGS)

fuzz: ## Run every fuzz target in turn (FUZZTIME=5m each)
	@grep -rEo --include='*_test.go' '^func Fuzz\w*' . | sort | while IFS=': ' read -r file _ target; do \
		echo "$$target in $${file%/*}"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$${file%/*}" || exit; \
	done

soak: ## Run ten minutes of mixed healthy and faulty traffic
	go test -tags soak -count=1 -timeout 30m -v ./test/soak $(ARGS)

simulate: ## Run the deterministic simulation on fresh seeds (SIMTIME=10m)
	go test -count=1 -timeout 0 -v -run TestSimulation ./loop/internal/simulation -for $(SIMTIME) $(ARGS)

clean: ## Remove all that these targets built or installed in the checkout
	rm -rf xtomp .bin dist test/interop/node_modules docs/example/node_modules

# Building the linter takes minutes on two cores, so conda-forge's build comes first.
$(LINT):
	command -v micromamba >/dev/null && \
		micromamba create -qy -p '$(CURDIR)/$(@D)/env' -c conda-forge golangci-lint=$(LINT_VERSION:v%=%) && \
		ln -s env/bin/golangci-lint $@ || \
	GOBIN='$(CURDIR)/$(@D)' go install -ldflags '-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(NFPM):
	GOBIN='$(CURDIR)/$(@D)' go install -ldflags '-s -w' github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(APIDIFF):
	GOBIN='$(CURDIR)/$(@D)' go install -ldflags '-s -w' golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
