.PHONY: generate-typescript lint-typescript-sdk packed-typescript
