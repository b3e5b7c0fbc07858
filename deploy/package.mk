.PHONY: certificates package host-archives client-archives staged install uninstall package-slice test-package test-readme

# Later versions need a later Go.
NFPM := 2.47.0
PREFIX ?= /usr/local
CLIENTS := darwin-arm64 darwin-amd64 windows-amd64 linux-arm64
MAINTAINER ?= $(shell git log -1 --format='%an <%ae>' 2>/dev/null || echo 'Unknown <root@localhost>')

PACKAGE_VERSION = $(or $(shell deploy/package/version '$(VERSION)'),$(error there is no version for the packages))
# Dated by the commit, so that packing it again gives the same bytes.
EPOCH = $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
PACK = tar --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX --sort=name --mtime=@$(EPOCH) -cz
STAGE := $(TOOLS)/stage
# What the tarball holds, and `make install` installs.
TREE := $(STAGE)/mayfly

# A minimal Debian has no certificates, and Go needs them to fetch its modules.
build: certificates
certificates:
	@if command -v dpkg >/dev/null; then scripts/install-packages ca-certificates=/etc/ssl/certs/ca-certificates.crt; fi

staged: build
	rm -rf $(STAGE)
	mkdir -p $(TREE)/{bin,lib/systemd/system,share/mayfly,share/doc/mayfly/{docs,examples}}
	cp bin/mayfly bin/mayfly-guest $(TREE)/bin/
	cp -r deploy/systemd/*.service deploy/systemd/*.d $(TREE)/lib/systemd/system/
	cp deploy/systemd/*.env $(TREE)/share/doc/mayfly/examples/
	cp README.md $(TREE)/share/doc/mayfly/
	cp docs/*.md docs/*.png $(TREE)/share/doc/mayfly/docs/
	tar -c --exclude={node_modules,__pycache__,'*_results.jsonl',.gitignore} examples | tar -x -C $(TREE)/share/mayfly
	cp deploy/package/install scripts/install-packages $(TREE)/
	CGO_ENABLED=0 $(GO_BUILD) -ldflags '-s -w $(STAMP)' -o $(STAGE)/ ./deploy/package/manpages
	SOURCE_DATE_EPOCH=$(EPOCH) $(STAGE)/manpages $(TREE)/share

# sudo is for a PREFIX that is not the user's own.
install uninstall: staged
	$(if $(DESTDIR)$(filter $(HOME)/%,$(PREFIX)),,$(SUDO)) env 'PREFIX=$(PREFIX)' 'DESTDIR=$(DESTDIR)' $(TREE)/install $(if $(filter uninstall,$@),--remove)

package: host-archives client-archives
	cd dist && sha256sum mayfly* >SHA256SUMS && cat SHA256SUMS

host-archives: staged $(TOOLS)/nfpm-$(NFPM)
	rm -rf dist && mkdir dist
	$(PACK) -f dist/mayfly-$(PACKAGE_VERSION)-linux-amd64.tar.gz -C $(STAGE) --transform 's/^mayfly/&-$(PACKAGE_VERSION)-linux-amd64/' mayfly
	PREFIX=/usr DESTDIR=$(STAGE)/root $(TREE)/install
	cd $(STAGE)/root/usr/share && umask 022 && mv zsh/site-functions zsh/vendor-completions && \
		install -Dm644 $(CURDIR)/deploy/package/lintian-overrides lintian/overrides/mayfly && \
		printf 'mayfly (%s) unstable; urgency=medium\n\n  * Built from %s.\n\n -- %s  %s\n' \
			'$(PACKAGE_VERSION)' '$(VERSION)' "$$MAINTAINER" "$$(date -uRd @$(EPOCH))" | gzip -9n >doc/mayfly/changelog.gz
	ln -s $(CURDIR)/deploy/package $(STAGE)/this
	cd $(STAGE) && find root -exec touch -d @$(EPOCH) {} + && PACKAGE_VERSION=$(PACKAGE_VERSION) SOURCE_DATE_EPOCH=$(EPOCH) \
		$(TOOLS)/nfpm-$(NFPM)/nfpm package --config this/nfpm.yaml --packager deb --target $(CURDIR)/dist/
host-archives: export MAINTAINER := $(MAINTAINER)

client-archives: host-archives
	@scripts/install-packages zip=zip
	for platform in $(CLIENTS); do \
		name=mayfly-$(PACKAGE_VERSION)-$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} $(GO_BUILD) -ldflags '-s -w $(STAMP)' -o $(STAGE)/$$name/bin/ ./cmd/mayfly; \
		if [[ $$platform = windows-* ]]; then \
			cp -r $(TREE)/share/mayfly/examples README.md $(STAGE)/$$name/; \
			(cd $(STAGE) && find $$name -exec touch -d @$(EPOCH) {} + && find $$name | sort | TZ=UTC zip -qX@ $(CURDIR)/dist/$$name.zip); \
		else \
			cp -r $(TREE)/share $(STAGE)/$$name/; rm $(STAGE)/$$name/share/man/man1/mayfly-guest.1.gz; \
			$(PACK) -f dist/$$name.tar.gz -C $(STAGE) $$name; \
		fi; \
	done

$(TOOLS)/nfpm-$(NFPM): | certificates
	CGO_ENABLED=0 GOBIN=$@ go install -trimpath -gcflags=all=-dwarf=false github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM)

# What the packages hold, and that the clients' source is right for their platforms.
package-slice: host-archives
	CGO_ENABLED=0 CLIENTS='$(CLIENTS)' go test -trimpath -gcflags=all=-dwarf=false -tags packages -count=1 -v ./test/install | grep --line-buffered -v '^=== '

# WAYS picks from deb, tarball, clone, systemd and clients.
test-package: host-packages package-slice package
	@scripts/install-packages iproute2=ip e2fsprogs=/usr/sbin/mke2fs
	$(AS_ROOT) $(WITH_PATH) test/install/package.sh $(WAYS)

# README_TARGETS are made there in place of test.
test-readme: host-packages
	@scripts/install-packages iproute2=ip
	$(AS_ROOT) $(WITH_PATH) test/install/readme.sh $(README_TARGETS)

# For the tests of ssh:// URLs. The package would start a server on this machine, so it is only unpacked.
e2e: $(TOOLS)/sshd
$(TOOLS)/sshd: | test-packages
	scripts/unpack-packages $@ openssh-server
