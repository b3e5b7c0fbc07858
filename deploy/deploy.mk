.PHONY: test-chart

test-chart: build $(TOOLS)/kubernetes
	@scripts/install-packages systemd=systemd-analyze
	go test -gcflags=all=-dwarf=false -tags chart -count=1 -v ./test/deploy | grep --line-buffered -v '^=== '

$(TOOLS)/kubernetes:
	@if command -v micromamba >/dev/null; then \
		micromamba create -qy -p $@ --override-channels -c conda-forge kubernetes-helm kubernetes-server kubernetes-client etcd >/dev/null || { rm -rf $@; exit 1; }; \
	else \
		echo '*** micromamba is missing, so Helm and Kubernetes are not installed: THE TESTS OF THE CHART WILL BE SKIPPED ***' >&2; \
	fi

include deploy/package.mk
