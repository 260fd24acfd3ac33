# Building and testing need Go and a C compiler. Linting also needs shellcheck,
# luacheck and Node.js; the Go tools are pinned in tools/ and built on first use.

TOOLS := $(CURDIR)/bin/tools
BUF   := $(TOOLS)/buf
LINT  := $(TOOLS)/golangci-lint

# The benchmark is a module of its own, to keep its peers out of the product.
MODULES := . $(patsubst %/go.mod,%,$(wildcard integration/bench/go.mod))

# make bench ONLY=1,3 runs only those workloads.
ONLY ?=
JSON ?= bin/bench.json

# make soak SOAK=1h kills and pauses real processes for that long. SEED replays their faults.
SOAK     ?= 10m
SEED     ?=
SEEDS    ?= 100000
FUZZTIME ?= 20s

# A tag such as v1.2.0 names a release. Before the first, the count of commits orders the builds.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//; s/-/+/; s/-/./' | grep . \
	|| echo "0.0.0+$$(git rev-list --count HEAD 2>/dev/null || echo 0)")
PREFIX  ?= /usr/local
TARGETS ?= linux/amd64 linux/arm64 linux/arm windows/amd64

.PHONY: build install completions dist demo test soak soak-simulation soak-fuzz soak-processes bench generate lint lint-go lint-proto lint-scripts

# gRPC's tracing uses templates, which would keep the linker from dropping unused methods.
build:
	go build -tags grpcnotrace -ldflags='-X penstock/pkg/release.version=$(VERSION)' -o bin/ ./cmd/...

install: build completions
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	install bin/core bin/connector bin/ctl '$(DESTDIR)$(PREFIX)/bin'

# The scripts come from a ctl for this machine, whatever the target.
completions:
	for pair in bash:bash-completion/completions/ctl zsh:zsh/site-functions/_ctl fish:fish/vendor_completions.d/ctl.fish; do \
		file='$(DESTDIR)$(PREFIX)'/share/$${pair#*:}; \
		mkdir -p "$${file%/*}" && env -u GOOS -u GOARCH -u CC -u CGO_ENABLED go run ./cmd/ctl completion $${pair%:*} >"$$file" || exit; \
	done

dist:
	for target in $(TARGETS); do deployments/dist.sh '$(VERSION)' $$target dist || exit; done
	cd dist && sha256sum penstock_'$(VERSION)'_* >SHA256SUMS

demo: build
	bin/core demo

test:
	go test -race -shuffle=on -timeout 15m ./...

soak: soak-simulation soak-fuzz soak-processes

soak-simulation:
	PENSTOCK_SEEDS=$(SEEDS) PENSTOCK_MUTANTS=1 go test -count=1 -timeout 0 ./integration/simulation

# go test fuzzes one target at a time.
soak-fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' cmd pkg integration | while IFS=': ' read -r file _ target; do \
		echo "== $$target in $${file%/*}"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit; \
	done

# CI=true makes a missing broker a failure.
soak-processes:
	CI=true PENSTOCK_SOAK=$(SOAK) PENSTOCK_SOAK_SEED=$(or $(SEED),$$(date +%s)) \
		go test -count=1 -timeout 0 -v -run '^TestSoak$$' ./integration

bench: build
	cd integration/bench && go run . -bin ../../bin -only "$(ONLY)" -json "$(abspath $(JSON))"

generate: $(BUF)
	$(BUF) generate

lint: lint-scripts lint-proto lint-go

lint-go: $(LINT)
	for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && $(LINT) run ./...) || exit; \
	done
	CGO_ENABLED=0 go build ./cmd/... ./pkg/...

lint-proto: $(BUF)
	$(BUF) lint
	rm -rf bin/generated
	$(BUF) generate --output bin/generated
	diff -r -x '*.proto' proto bin/generated/proto; stale=$$?; rm -rf bin/generated; \
		[ $$stale = 0 ] || { echo 'generated code is stale: run make generate'; exit 1; }

lint-scripts:
	shellcheck .ci/run $$(git ls-files '*.sh' 'deployments/debian/p*')
	luacheck --quiet examples integration/witness
	integration/python/lint.sh
	pkg/console/_lint/lint.sh

# Leaving out debug information shortens the link.
$(BUF): tools/buf/go.mod tools/buf/go.sum
$(LINT): tools/lint/go.mod tools/lint/go.sum
$(BUF) $(LINT):
	go build -C $(<D) -ldflags='-s -w' -o $(TOOLS)/ tool
	touch $@
