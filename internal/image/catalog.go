//go:build linux

package image

import (
	_ "embed"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// Builder names the image that users' images are made in. No sandbox can have it.
const Builder = "builder"

var (
	//go:embed setup/common.sh
	commonScript string
	//go:embed setup/backports.sh
	backportsScript string
	//go:embed setup/devbox.sh
	devboxScript string
	//go:embed setup/browser.sh
	browserScript string
)

// builtin is a root image that Mayfly makes itself.
type builtin struct {
	api.RootfsEntry
	packages []string
	// Shell scripts, run on the host with the new root as $1, before and after the packages go in.
	begin, finish string
	// config is as in an OCI image, if it has one.
	config string
}

var basePackages = []string{"python3", "python-is-python3", "python3-pip", "python3-venv", "curl", "git", "procps", "busybox", "rsync", "ca-certificates"}

// builtins has the default first.
var builtins = []builtin{{
	RootfsEntry: api.RootfsEntry{Name: api.DefaultRootfs, Description: "Debian 13 with bash, Python 3, pip, venv, curl, git, rsync, procps and busybox"},
	packages:    basePackages,
	finish:      commonScript,
}, {
	RootfsEntry: api.RootfsEntry{Name: api.DevboxRootfs, Description: "base, with numpy, pandas, matplotlib, Node, npm, Bun, Go, Rust, a C toolchain and Docker"},
	packages: slices.Concat(basePackages, []string{
		"build-essential", "pkgconf", "python3-dev", "nodejs", "npm", "golang-go", "rustc", "cargo", "rustfmt", "docker.io", "docker-cli", "docker-buildx",
		"kmod", "iproute2", "openssh-client", "openssh-server", "sudo", "jq", "less", "unzip", "wget", "xz-utils",
	}),
	begin:  backportsScript,
	finish: commonScript + devboxScript + `rm -f "$1"/etc/ssh/ssh_host_*` + "\n",
	config: `{"Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/root/go/bin:/root/.cargo/bin:/root/.bun/bin:/root/.local/bin"]}`,
}, {
	RootfsEntry: api.RootfsEntry{Name: api.BrowserRootfs, Description: "base, with headless Chromium running; CDP is on port 9222"},
	packages:    slices.Concat(basePackages, []string{"chromium-headless-shell", "nginx", "fonts-liberation", "fonts-noto-color-emoji", "fonts-wqy-microhei"}),
	finish:      commonScript + browserScript,
	config: `{"Labels": {"` + startLabel + `":
		"{\"command\": [\"start-browser\"], \"ready_command\": [\"curl\", \"-fs\", \"http://127.0.0.1:9222/json/version\"]}"}}`,
}, {
	RootfsEntry: api.RootfsEntry{Name: Builder},
	packages:    []string{"buildah", "crun", "netavark", "erofs-utils", "ca-certificates", "git", "xz-utils", "zstd", "bzip2"},
	finish:      `rm -f "$1/etc/resolv.conf" "$1/etc/hostname"`,
}}

func findBuiltin(name string) (builtin, bool) {
	if i := slices.IndexFunc(builtins, func(root builtin) bool { return root.Name == name }); i >= 0 {
		return builtins[i], true
	}
	return builtin{}, false
}

// Catalog lists the built-in images that a sandbox can have.
func Catalog() (entries []api.RootfsEntry) {
	for _, root := range builtins {
		if root.Name != Builder {
			entries = append(entries, root.RootfsEntry)
		}
	}
	return entries
}
