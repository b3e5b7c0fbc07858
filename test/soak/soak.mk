.PHONY: soak soak-slice

# `make soak SOAK_FLAGS='-seed 2 -duration 10m -clients 8'` varies it.
soak: $(TOOLS)/seaweedfs
soak-slice: SOAK_FLAGS ?= -slice -duration 30s -clients 4 -think 500ms
soak soak-slice: host-packages build
	$(AS_ROOT) bin/mayfly image build base builder mounter >/dev/null
	CGO_ENABLED=0 $(GO_BUILD) -o $(TOOLS)/ ./test/soak
	$(AS_ROOT) $(WITH_PATH) "MAYFLY_TEST_BIN=$(CURDIR)/bin" "MAYFLY_TEST_TOOLS=$(TOOLS)" $(TOOLS)/soak $(SOAK_FLAGS)
