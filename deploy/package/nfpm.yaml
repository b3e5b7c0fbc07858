# package.mk runs nfpm in a directory where root is the installed tree, and this is deploy/package.
name: mayfly
arch: amd64
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
description: |
  sandboxes that run and score untrusted code in disposable microVMs
  Each sandbox has its own kernel, and can be paused, resumed and forked.
  This package has the command line, the server and the guests' agent.
  Members of the group mayfly use the local server without sudo.
depends: [ca-certificates, debian-archive-keyring, init-system-helpers (>= 1.54~), mmdebstrap, mount, passwd]
recommends: [git, openssh-client]
contents:
  - {src: root/usr, dst: /usr, type: tree}
scripts:
  postinstall: this/postinst
  preremove: this/prerm
  postremove: this/postrm
