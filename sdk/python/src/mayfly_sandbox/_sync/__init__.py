# Generated from ../_async/__init__.py by `make generate-python`. DO NOT EDIT.
