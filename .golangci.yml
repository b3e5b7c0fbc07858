version: "2"

run:
  build-tags: [chart, faults, images, kvm, packages]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A loop whose condition does the work has no body.
      - linters: [revive]
        text: empty-block
  settings:
    # A request travels one way. Each layer lists the packages of ours that it may import.
    depguard:
      rules:
        public:
          list-mode: lax
          files: ["${config-path}/api/**", "${config-path}/client/**"]
          deny: &ours [{pkg: github.com/mayfly-vm/mayfly, desc: see docs/architecture.md}]
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/client
            - github.com/mayfly-vm/mayfly/internal/dirs
            - github.com/mayfly-vm/mayfly/internal/fsutil
        cli:
          list-mode: lax
          files: ["**/internal/cli/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/client
            - github.com/mayfly-vm/mayfly/internal/dockerfile
            - github.com/mayfly-vm/mayfly/internal/eval
            - github.com/mayfly-vm/mayfly/internal/image/oci
            - github.com/mayfly-vm/mayfly/internal/language
            - github.com/mayfly-vm/mayfly/internal/mcp
            - github.com/mayfly-vm/mayfly/internal/tarball
            - github.com/mayfly-vm/mayfly/internal/treesync
            - github.com/mayfly-vm/mayfly/internal/try
            - github.com/mayfly-vm/mayfly/internal/version
        translators:
          list-mode: lax
          files: ["**/internal/mcp/**", "**/internal/eqvps/**", "**/internal/console/**", "**/internal/inprocess/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/internal/chars
            - github.com/mayfly-vm/mayfly/internal/inprocess
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/client
        try:
          list-mode: lax
          files: ["**/internal/try/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/client
            - github.com/mayfly-vm/mayfly/internal/tarball
            - github.com/mayfly-vm/mayfly/internal/treesync
        # It runs in the guest too.
        treesync:
          list-mode: lax
          files: ["**/internal/treesync/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/tarball
        eval:
          list-mode: lax
          files: ["**/internal/eval/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/client
            - github.com/mayfly-vm/mayfly/internal/eval
            - github.com/mayfly-vm/mayfly/internal/language
        server:
          list-mode: lax
          files: ["**/internal/server/**", "**/internal/ingress/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/control
            - github.com/mayfly-vm/mayfly/internal/judge
            - github.com/mayfly-vm/mayfly/internal/chars
            - github.com/mayfly-vm/mayfly/internal/inprocess
            - github.com/mayfly-vm/mayfly/internal/manual
            - github.com/mayfly-vm/mayfly/internal/telemetry
            - github.com/mayfly-vm/mayfly/internal/version
        leaves:
          list-mode: lax
          files: ["**/internal/telemetry/**", "**/internal/backup/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/version
        manual:
          list-mode: lax
          files: ["**/internal/manual/**"]
          deny: [{pkg: github.com/mayfly-vm/mayfly/internal, desc: see docs/architecture.md}]
        operator:
          list-mode: lax
          files: ["**/internal/operator/**"]
          deny:
            - {pkg: github.com/mayfly-vm/mayfly/internal/cli, desc: that is a client's}
            - {pkg: github.com/mayfly-vm/mayfly/internal/eval, desc: that is a client's}
            - {pkg: github.com/mayfly-vm/mayfly/internal/mcp, desc: that is a client's}
            - {pkg: github.com/mayfly-vm/mayfly/internal/try, desc: that is a client's}
            - {pkg: github.com/mayfly-vm/mayfly/internal/guest/agent, desc: that runs only in a guest}
        judge:
          list-mode: lax
          files: ["**/internal/judge/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/control
            - github.com/mayfly-vm/mayfly/internal/language
            - github.com/mayfly-vm/mayfly/internal/tarball
        # Clients use it too.
        language:
          list-mode: lax
          files: ["**/internal/language/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
        control:
          list-mode: lax
          files: ["**/internal/control/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/store
            - github.com/mayfly-vm/mayfly/internal/bucket
            - github.com/mayfly-vm/mayfly/internal/cluster/fleet
            - github.com/mayfly-vm/mayfly/internal/secret
            - github.com/mayfly-vm/mayfly/internal/tarball
            - github.com/mayfly-vm/mayfly/internal/host
            - github.com/mayfly-vm/mayfly/internal/dockerfile
            - github.com/mayfly-vm/mayfly/internal/image/oci
            - github.com/mayfly-vm/mayfly/internal/network/rules
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
            - github.com/mayfly-vm/mayfly/internal/version
        fleet:
          list-mode: lax
          files: ["**/internal/cluster/fleet/**", "!$test"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/store
            - github.com/mayfly-vm/mayfly/internal/bucket
            - github.com/mayfly-vm/mayfly/internal/cluster
            - github.com/mayfly-vm/mayfly/internal/host
            - github.com/mayfly-vm/mayfly/internal/image$
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
        node:
          list-mode: lax
          files: ["**/internal/cluster/node/**", "**/internal/cluster/wire/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/bucket
            - github.com/mayfly-vm/mayfly/internal/cluster/wire
            - github.com/mayfly-vm/mayfly/internal/host
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
            - github.com/mayfly-vm/mayfly/internal/secret
            - github.com/mayfly-vm/mayfly/internal/fsutil
            - github.com/mayfly-vm/mayfly/internal/version
        bucket:
          list-mode: lax
          files: ["**/internal/bucket/**", "!$test"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/fsutil
        store:
          list-mode: lax
          files: ["**/internal/store/**", "!$test"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/crash
        host:
          list-mode: lax
          files: ["**/internal/host/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/vmm$
            - github.com/mayfly-vm/mayfly/internal/network$
            - github.com/mayfly-vm/mayfly/internal/snapshot
            - github.com/mayfly-vm/mayfly/internal/bucket
            - github.com/mayfly-vm/mayfly/internal/crash
            - github.com/mayfly-vm/mayfly/internal/image
            - github.com/mayfly-vm/mayfly/internal/dockerfile
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
            - github.com/mayfly-vm/mayfly/internal/cgroup
            - github.com/mayfly-vm/mayfly/internal/fsutil
        network:
          list-mode: lax
          files: ["**/internal/network/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/network
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
        machine:
          list-mode: lax
          files: ["**/internal/vmm/**", "**/internal/snapshot/**", "**/internal/image/**", "!$test"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/vmm$
            - github.com/mayfly-vm/mayfly/internal/vmm/jail
            - github.com/mayfly-vm/mayfly/internal/vmm/dirty
            - github.com/mayfly-vm/mayfly/internal/dockerfile
            - github.com/mayfly-vm/mayfly/internal/image/oci
            - github.com/mayfly-vm/mayfly/internal/version
            - github.com/mayfly-vm/mayfly/internal/crash
            - github.com/mayfly-vm/mayfly/internal/guest/protocol
            - github.com/mayfly-vm/mayfly/internal/guest/kmod
            - github.com/mayfly-vm/mayfly/internal/guest/tether
            - github.com/mayfly-vm/mayfly/internal/cgroup
            - github.com/mayfly-vm/mayfly/internal/fsutil
        guest:
          list-mode: lax
          files: ["**/internal/guest/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/guest
            - github.com/mayfly-vm/mayfly/internal/tarball
            - github.com/mayfly-vm/mayfly/internal/treesync
        helpers:
          list-mode: lax
          files: ["**/internal/cgroup/**", "**/internal/secret/**", "**/internal/dockerfile/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/api
            - github.com/mayfly-vm/mayfly/internal/fsutil
            - github.com/mayfly-vm/mayfly/internal/tarball
        # Any layer may come to need these, so they need none.
        bottom:
          list-mode: lax
          files: ["**/internal/chars/**", "**/internal/crash/**", "**/internal/dirs/**", "**/internal/fsutil/**", "**/internal/tarball/**", "**/internal/version/**"]
          deny: *ours
        # A new package can import none of ours until it has a place above, and is named here.
        unlisted:
          list-mode: lax
          files: ["**/internal/**",
            "!**/internal/{backup,bucket,cgroup,chars,cli,cluster/fleet,cluster/node,cluster/wire,console,control,crash,dirs,dockerfile,eqvps,eval,fsutil,guest,host,image,ingress,inprocess}/**",
            "!**/internal/{judge,language,manual,mcp,network,operator,secret,server,snapshot,store,tarball,telemetry,treesync,try,version,vmm}/**"]
          deny: *ours
        guest-program:
          list-mode: lax
          files: ["**/cmd/mayfly-guest/**"]
          deny: *ours
          allow:
            - github.com/mayfly-vm/mayfly/internal/guest

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
