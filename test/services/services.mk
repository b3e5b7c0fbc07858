# A real S3 server for the tests. Debian has none. Version 4.18 stalls every write but the first for its first 15 seconds.
$(TOOLS)/seaweedfs: test/services/services.mk
	@if command -v micromamba >/dev/null; then \
		rm -rf $@; micromamba create -qy -p $@ --override-channels -c conda-forge seaweedfs=4.09 >/dev/null || { rm -rf $@; exit 1; }; \
	else \
		echo '*** micromamba is missing, so SeaweedFS is not installed: THE TESTS THAT NEED A BUCKET WILL BE SKIPPED ***' >&2; \
	fi

unit: $(TOOLS)/seaweedfs
