.PHONY: generate-python lint-python-sdk packed-python

PYTHON_PACKED := $(TOOLS)/packed/python
# With the directories, so that deleting a file counts as a change.
PYTHON_SOURCE := sdk/python/pyproject.toml sdk/python/README.md $(shell find sdk/python/src -name __pycache__ -prune -o -print)

generate-python: $(TOOLS)/python
	$(TOOLS)/python/bin/python sdk/python/generate.py

lint-python-sdk: $(TOOLS)/python
	$(TOOLS)/python/bin/python sdk/python/generate.py --check
	MYPYPATH=sdk/python/src $(TOOLS)/python/bin/mypy --strict --config-file sdk/python/pyproject.toml --cache-dir $(TOOLS)/mypy-sdk sdk/python/src sdk/python/generate.py examples/python

packed-python: $(PYTHON_PACKED)/installed

# Its dependencies have the versions that the tests' own environment has.
$(PYTHON_PACKED)/installed: $(PYTHON_SOURCE) $(TOOLS)/python
	rm -rf $(@D)
	python3 -m venv --without-pip $(@D)
	cd sdk/python && $(TOOLS)/python/bin/hatchling build -t wheel -d $(@D)/dist >/dev/null
	$(TOOLS)/python/bin/pip --python $(@D)/bin/python install --quiet --disable-pip-version-check -c test/requirements.txt $(@D)/dist/*.whl
	$(PIP) --force-reinstall --no-deps $(@D)/dist/*.whl
	@touch $@
