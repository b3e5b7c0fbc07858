#!/bin/bash
# Runs the README's two commands on a freshly bootstrapped Debian that has only Go, git and make.
# Arguments are targets for make, in place of test.
set -euo pipefail
. test/install/machine.sh

bootstrap fresh git,make
offer_source fresh
if [ -n "${MAYFLY_TEST_DATA:-}" ]; then
	mounts+=("$MAYFLY_TEST_DATA" /srv/data)
fi

step "make run: what it downloads"
online fresh 'git clone --quiet file:///srv/mayfly.git; make -C mayfly setup'

step "make run: the rest, with no network"
offline fresh '. /checks/checks.sh; cd mayfly; trap "bin/mayfly stop" EXIT; says "a microVM with its own Linux" make run; scored bin/example_results.jsonl'

# Its tests make network namespaces of their own.
step "make ${*:-test}"
online fresh "make -C mayfly ${MAYFLY_TEST_DATA:+MAYFLY_TEST_DATA=/srv/data} ${*:-test}"
step "Both commands work"
