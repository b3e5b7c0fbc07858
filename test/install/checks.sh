# shellcheck shell=bash
# Assertions, for the scripts that run inside a machine.

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

# says TEXT COMMAND... runs a command, which must succeed and print the text.
says() {
	local said
	said=$("${@:2}" 2>&1) || fail "${*:2}: $said"
	[[ $said == *"$1"* ]] || fail "${*:2} did not say \"$1\", but: $said"
	echo "ok: ${*:2}: $1"
}

# refuses TEXT COMMAND... runs a command, which must fail and print the text.
refuses() {
	local said
	! said=$("${@:2}" 2>&1) || fail "${*:2} succeeded: $said"
	[[ $said == *"$1"* ]] || fail "${*:2} did not say \"$1\", but: $said"
	echo "ok: ${*:2}: $1"
}

# scored FILE checks that each of the example set's 12 results is the one that its sample expects.
scored() {
	local kind right=0
	for kind in passed failed 'timed out'; do
		right=$((right + $(grep -E "\"expect\": ?\"$kind\"" "$1" | grep -cE "\"result\": ?\"$kind" || true)))
	done
	[ "$right" = 12 ] || fail "$right of 12 verdicts are right: $(cat "$1")"
	echo "ok: 12 of 12 verdicts are as expected"
}
