# A real S3 server for the tests. Debian has none.
$(TOOLS)/seaweedfs:
	@if command -v micromamba >/dev/null; then \
		micromamba create -qy -p $@ --override-channels -c conda-forge seaweedfs >/dev/null || { rm -rf $@; exit 1; }; \
	else \
		echo '*** micromamba is missing, so SeaweedFS is not installed: THE TESTS THAT NEED A BUCKET WILL BE SKIPPED ***' >&2; \
	fi

unit: $(TOOLS)/seaweedfs
