.PHONY: generate-typescript lint-typescript-sdk packed-typescript

TS_SDK := sdk/typescript
TS_PACKED := $(TOOLS)/packed/typescript
NPM_QUIETLY := --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error

generate-typescript: $(TS_SDK)/node_modules
	node $(TS_SDK)/scripts/generate.js

lint-typescript-sdk: $(TS_SDK)/node_modules
	node $(TS_SDK)/scripts/generate.js --check
	$(TS_SDK)/node_modules/.bin/tsc -p $(TS_SDK)
	$(TS_SDK)/node_modules/.bin/eslint --max-warnings 0 -c $(TS_SDK)/eslint.config.js $(TS_SDK) examples/typescript

packed-typescript: $(TS_PACKED)

$(TS_SDK)/node_modules: $(TS_SDK)/package-lock.json | test-packages
	cd $(TS_SDK) && npm ci $(NPM_QUIETLY)
	@touch $@

# The directories are among the prerequisites so that a deleted file counts as a change.
$(TS_SDK)/dist: $(shell find $(TS_SDK)/src) $(TS_SDK)/tsconfig.build.json $(TS_SDK)/node_modules
	rm -rf $@
	$(TS_SDK)/node_modules/.bin/tsc -p $(TS_SDK)/tsconfig.build.json || { rm -rf $@; exit 1; }

# A user's project: the tarball, and the compiler at the versions that the SDK is built with.
$(TS_PACKED): $(TS_SDK)/dist $(TS_SDK)/package.json $(TS_SDK)/README.md examples/typescript/package.json examples/typescript/tsconfig.json
	rm -rf $@ $@.d && mkdir -p $@.d
	cp examples/typescript/package.json examples/typescript/tsconfig.json $@.d
	cd $(TS_SDK) && npm pack --ignore-scripts --loglevel=error --pack-destination $@.d
	compiler=$$(node -p "['typescript', '@types/node'].map((name) => name + '@' + require('./$(TS_SDK)/package.json').devDependencies[name]).join(' ')"); \
		cd $@.d && npm install $(NPM_QUIETLY) --save-exact ./mayfly-sandbox-*.tgz $$compiler
	mv $@.d $@
