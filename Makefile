SHELL := /bin/bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build setup run test test-full test-cluster e2e-on-cluster test-images test-kvm kvm-slice unit race e2e lint bench generate generate-api clean host-packages test-packages test-assets

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
GOLANGCI_LINT := 2.12.2

# The tests upgrade from this commit, if the clone has it.
FIRST_RELEASE := fa60c1323698afe518599b2b2a62a43e8723c84c

TOOLS := $(CURDIR)/.tools
# Debugging tables slow the compiler, and nothing here reads them.
GO_BUILD := go build -trimpath -buildvcs=false -gcflags=all=-dwarf=false
RACE := -race -gcflags=all=-dwarf=false
PIP := $(TOOLS)/python/bin/pip install --quiet --disable-pip-version-check
STAMP := -X github.com/mayfly-vm/mayfly/internal/version.Version=$(VERSION)

# Jailing a VM needs root. Nothing else here runs as root.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PASSED := $(strip $(foreach v,MAYFLY_DATA_DIR MAYFLY_CACHE_DIR MAYFLY_VMM MAYFLY_TEST_DATA MAYFLY_TEST_PICTURES http_proxy https_proxy no_proxy,$(if $($(v)),"$(v)=$($(v))")))
AS_ROOT := $(strip $(SUDO) $(if $(PASSED),env $(PASSED)))
# Firecracker may be on the user's PATH, which sudo replaces.
WITH_PATH := env "PATH=$(PATH):/usr/sbin:/sbin"

HAS_KVM := $(and $(wildcard /dev/kvm),$(shell grep -qwE 'vmx|svm' /proc/cpuinfo 2>/dev/null && echo yes))
OUTER := $(if $(HAS_KVM),,$(TOOLS)/outer.tar)

build:
	CGO_ENABLED=0 $(GO_BUILD) -ldflags '-s -w $(STAMP)' -o bin/ ./cmd/mayfly
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 $(GO_BUILD) -ldflags '-s -w' -o bin/ ./cmd/mayfly-guest

# On a machine with KVM this installs Firecracker. If that fails, QEMU will do.
setup: host-packages build
	$(AS_ROOT) $(WITH_PATH) bin/mayfly setup || $(AS_ROOT) bin/mayfly setup --vmm qemu

run: setup
	$(AS_ROOT) bin/mayfly run -- sh -c 'echo "Hello from $$(hostname), a microVM with its own Linux $$(uname -r)"' </dev/null
	$(AS_ROOT) bin/mayfly eval examples/eval/samples.jsonl --problems examples/eval/problems.jsonl -k 1,3 --out bin/example_results.jsonl

# Two sets of targets at once. The first's output comes when both have ended.
define together
	log=$$(mktemp); $(MAKE) $(1) >$$log 2>&1 & $(MAKE) $(2) && passed=true || passed=false; wait $$! || passed=false; cat $$log; rm $$log; $$passed
endef

# Making the images leaves a core free, and so do the end-to-end tests that must run alone.
test: host-packages test-packages
	$(call together,test-assets $(OUTER) race,lint packed-python packed-typescript)
	$(call together,unit package-slice kvm-slice,e2e)
	$(MAKE) soak-slice

test-full: export MAYFLY_TEST_FULL := 1
test-full: lint unit e2e test-images test-kvm e2e-on-cluster test-chart test-package

# The seed makes the property tests repeatable. The network's tests make namespaces.
SEEDED := RAPID_SEED=1 RAPID_NOFAILFILE=true
unit: test-packages
	$(SEEDED) go test $(RACE) -count=1 $$(go list ./... | grep -v -e /test/e2e -e '/internal/network$$')
	go test $(RACE) -count=1 -exec '$(AS_ROOT) $(WITH_PATH) $(SEEDED) MAYFLY_TEST_NEEDS_ROOT=1' ./internal/network

# The server under test has the race detector, and the points at which a test can have it
# kill itself. Without -trimpath, it shares the unit tests' compiling.
race: test-packages build
	go build -buildvcs=false $(RACE) -tags faults -ldflags '$(STAMP)' -o $(TOOLS)/race/ ./cmd/mayfly
	CGO_ENABLED=0 $(GO_BUILD) -ldflags '-s -w' -o $(TOOLS)/race/ ./test/jailcheck ./test/standin
	cp bin/mayfly-guest $(TOOLS)/race/

# `make e2e RUN=TestName` runs some of them.
e2e test-images: $(TOOLS)/seaweedfs test/sdk/node_modules test-assets race packed-python packed-typescript
	$(if $(TAGS),$(AS_ROOT) bin/mayfly image build >/dev/null)
	go test $(RACE) -tags '$(TAGS)' -count=1 -v -parallel $(if $(TAGS),2,3) -timeout $(if $(MAYFLY_TEST_FULL)$(TAGS),4h,28m) -run '$(RUN)' \
		-exec '$(AS_ROOT) env "PATH=$(PATH)" "MAYFLY_TEST_BIN=$(TOOLS)/race" "MAYFLY_TEST_TOOLS=$(TOOLS)" "MAYFLY_TEST_FIRST_RELEASE=$(TOOLS)/first-release" "MAYFLY_TEST_REFERENCE=$(TOOLS)/reference.tar" MAYFLY_TEST_FULL=$(MAYFLY_TEST_FULL) MAYFLY_TEST_CLUSTER=$(MAYFLY_TEST_CLUSTER)' ./test/e2e \
		| grep --line-buffered -v '^=== '

# A cluster's own tests, those of the API with a cluster in the one machine's place, and the chart's.
test-cluster:
	$(MAKE) e2e MAYFLY_TEST_FULL=1 RUN=^TestCluster
	$(MAKE) e2e-on-cluster test-chart

e2e-on-cluster:
	$(MAKE) e2e MAYFLY_TEST_CLUSTER=1 MAYFLY_TEST_FULL=

# The large built-in images, and the builds that take minutes.
test-images: TAGS := images
test-images: RUN ?= ^TestImages
test-images: $(TOOLS)/reference.tar

# Tests have no route to Debian's mirrors, so images are built first. The first release has its own base.
test-assets: host-packages build $(TOOLS)/first-release
	$(AS_ROOT) bin/mayfly image build base builder mounter >/dev/null
	[ ! -d $(TOOLS)/first-release ] || $(AS_ROOT) $(TOOLS)/first-release/mayfly setup

# The driver suite on KVM: this machine's, or else that of an emulated one, which is too
# slow for the race detector, and for MAYFLY_TEST_FULL. RUN picks tests, and MAYFLY_VMM one driver.
test-kvm kvm-slice: host-packages test-packages build $(OUTER)
	CGO_ENABLED=0 $(GO_BUILD) -tags faults -ldflags '-s -w $(STAMP)' -o $(TOOLS)/kvm/ ./cmd/mayfly ./test/kvm ./test/jailcheck ./test/standin
	CGO_ENABLED=0 go test -c -trimpath -gcflags=all=-dwarf=false -tags kvm -ldflags '-s -w' -o $(TOOLS)/kvm/ ./test/e2e
	cp bin/mayfly-guest $(TOOLS)/kvm/
	$(if $(filter test-kvm,$@),$(AS_ROOT) bin/mayfly image build builder >/dev/null)
	@$(AS_ROOT) $(WITH_PATH) "MAYFLY_TEST_BIN=$(TOOLS)/kvm" MAYFLY_TEST_FULL=$(MAYFLY_TEST_FULL) \
		$(TOOLS)/kvm/kvm -outer $(TOOLS)/outer.tar -run '$(RUN)' -slice=$(if $(filter kvm-slice,$@),true,false)

$(TOOLS)/outer.tar: test/kvm/image.sh
	mkdir -p $(TOOLS)
	$(AS_ROOT) test/kvm/image.sh $@

# With the build's flags, the two share their compiling. The linter's cache holds absolute paths,
# so one shared with another checkout would look for //nolint in that one's files.
lint: export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache
lint: $(TOOLS)/golangci-lint-$(GOLANGCI_LINT) $(TOOLS)/python test/sdk/node_modules lint-python-sdk lint-typescript-sdk
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false" $(TOOLS)/golangci-lint-$(GOLANGCI_LINT)/bin/golangci-lint run
	$(TOOLS)/python/bin/ruff check --no-cache .
	$(TOOLS)/python/bin/mypy --strict --cache-dir $(TOOLS)/mypy internal/*/*.py internal/*/*/*.py examples/try/durations.py
	cd test/sdk && node_modules/.bin/eslint .
	$(TS_SDK)/node_modules/.bin/tsc --noEmit --strict --allowJs --checkJs --target es2022 --lib es2022,dom,dom.iterable --moduleDetection force internal/console/static/*.js
	test/sdk/node_modules/.bin/eslint -c test/sdk/eslint.config.mjs --rule 'no-undef: off' internal/console/static

bench: setup $(TOOLS)/reference.tar $(TOOLS)/seaweedfs
	scripts/install-packages runc=runc runsc=runsc python3=/usr/bin/python3 postgresql=/usr/lib/postgresql
	$(AS_ROOT) bin/mayfly image build builder >/dev/null
	$(GO_BUILD) -o $(TOOLS)/ ./test/bench
	$(AS_ROOT) $(WITH_PATH) "MAYFLY_TEST_BIN=$(CURDIR)/bin" "MAYFLY_TEST_TOOLS=$(TOOLS)" "MAYFLY_TEST_REFERENCE=$(TOOLS)/reference.tar" $(TOOLS)/bench $(BENCH_FLAGS)

# The eBPF object is committed, so only a change to filter.c needs this.
generate:
	scripts/install-packages clang=clang llvm=llvm-strip libbpf-dev=/usr/include/bpf/bpf_helpers.h
	go generate ./...

# After a change to a route or a wire type: api/openapi.json, and then the SDKs' types.
generate-api: openapi generate-python generate-typescript

.PHONY: openapi
openapi:
	go test ./internal/server -run TestTheOpenAPIFile -update

clean:
	rm -rf bin dist $(TOOLS) test/sdk/node_modules sdk/typescript/node_modules sdk/typescript/dist

host-packages:
	@scripts/install-packages mmdebstrap=mmdebstrap debian-archive-keyring=/usr/share/keyrings/debian-archive-keyring.gpg

test-packages:
	@scripts/install-packages gcc=gcc libc6-dev=/usr/include/stdlib.h nodejs=node npm=npm xfsprogs=/usr/sbin/mkfs.xfs e2fsprogs=/usr/sbin/mke2fs \
		iproute2=/usr/sbin/tc iptables=/usr/sbin/iptables-nft nftables=/usr/sbin/nft musl-tools=musl-gcc openssh-client=ssh rsync=rsync git=git curl=curl jq=jq openssl=openssl postgresql=/usr/lib/postgresql chromium=chromium

# conda-forge's build saves minutes of compiling.
$(TOOLS)/golangci-lint-$(GOLANGCI_LINT):
	{ command -v micromamba >/dev/null && micromamba create -qy -p $@ -c conda-forge --no-deps golangci-lint=$(GOLANGCI_LINT); } || \
		GOBIN=$@/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT)

$(TOOLS)/first-release:
	@if git cat-file -e $(FIRST_RELEASE) 2>/dev/null; then \
		source=$$(mktemp -d); trap 'rm -rf $$source' EXIT; \
		git archive $(FIRST_RELEASE) | tar -x -C $$source; \
		CGO_ENABLED=0 go -C $$source build -trimpath -buildvcs=false -gcflags=all=-dwarf=false -ldflags '-s -w' -o $@/ ./cmd/...; \
	fi

$(TOOLS)/python: test/requirements.txt
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/install-packages python3-venv
	python3 -m venv $@ && $(PIP) --no-compile -r $< || { rm -rf $@; exit 1; }
	@touch $@

# For a guest's Python, not this machine's.
$(TOOLS)/reference.tar: test/reference.txt | $(TOOLS)/python
	rm -rf $@.d
	$(PIP) --no-deps --no-compile --target $@.d -r $<
	$(PIP) --no-deps --no-compile --target $@.d --python-version 3.13 --only-binary :all: --platform manylinux_2_28_x86_64 numpy==2.3.4 psutil==7.1.3
	tar -C $@.d -cf $@ . && rm -r $@.d

test/sdk/node_modules: test/sdk/package-lock.json | test-packages
	cd test/sdk && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

include sdk/python/sdk.mk sdk/typescript/sdk.mk

-include test/services/services.mk test/soak/soak.mk deploy/deploy.mk
