"""Inspect's own checks of a provider, unmodified."""

import os

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from mayfly_sandbox.inspect import MayflyConfig, MayflySandboxEnvironment

pytestmark = pytest.mark.anyio

# Root may read and write anything, so these have a sandbox whose default user is another.
NOT_FOR_ROOT = {
    "test_read_file_not_allowed",
    "test_write_text_file_without_permissions",
    "test_write_binary_file_without_permissions",
}
SLOW = {
    "test_read_and_write_large_file_binary",
    "test_exec_input_large",
    "test_exec_timeout_kills_process",
    "test_exec_timeout_kills_child_processes",
    "test_read_file_as_user",
    "test_exec_as_user",
}
# The checks make their accounts with adduser, which the base image lacks.
ADDUSER = '#!/bin/sh\n[ "$1" = --help ] || exec useradd -m "$4"\n'


async def environment(config):
    environments = await MayflySandboxEnvironment.sample_init("self_check", config, {})
    yield environments["default"]
    await MayflySandboxEnvironment.sample_cleanup("self_check", config, environments, False)


@pytest.fixture(scope="module")
async def as_root():
    async for each in environment(None):
        await each.sandbox.files.write("/usr/local/sbin/adduser", ADDUSER, mode=0o755)
        yield each


@pytest.fixture(scope="module")
async def as_nobody():
    async for each in environment(MayflyConfig(user="nobody", workdir="/work")):
        yield each


@pytest.fixture
def sandbox_env(request, as_root, as_nobody):
    name = request.node.originalname
    if name in SLOW and not os.environ.get("MAYFLY_TEST_FULL"):
        pytest.skip("only with MAYFLY_TEST_FULL")
    return as_nobody if name in NOT_FOR_ROOT else as_root
