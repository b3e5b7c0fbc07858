# shellcheck shell=sh
# Runs before any package is fetched. Go and Rust come from Debian's backports.
set -eu
mkdir -p "$1/etc/apt/sources.list.d" "$1/etc/apt/preferences.d"
sed -n 's/ trixie main/ trixie-backports main/p' "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"
printf 'Package: src:golang-defaults src:golang-1.* src:rustc src:llvm-toolchain-*\nPin: release n=trixie-backports\nPin-Priority: 500\n' \
	>"$1/etc/apt/preferences.d/toolchains"
