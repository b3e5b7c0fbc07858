.PHONY: generate-python lint-python-sdk packed-python
