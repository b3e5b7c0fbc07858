"""Prepare one sandbox, try a candidate in each of its forks at once, and keep the fork that passes."""

import asyncio

from mayfly_sandbox import AsyncMayfly, AsyncSandbox

TEST = '. ./largest.sh; [ "$(largest 9 10 2)" = 10 ]'
CANDIDATES = [
    'largest() { printf "%s\\n" "$@" | sort | tail -1; }',
    'largest() { printf "%s\\n" "$@" | sort -n | tail -1; }',
    'largest() { echo "$1"; }',
]


async def passes(fork: AsyncSandbox, candidate: str) -> bool:
    await fork.files.write("/work/largest.sh", candidate)
    return (await fork.exec("sh test.sh", cwd="/work", timeout=60)).ok


async def main() -> None:
    async with AsyncMayfly() as client:
        async with client.sandbox(egress=["@none"]) as box:
            await box.files.write("/work/test.sh", TEST)
            forks = await box.fork(len(CANDIDATES))
            outcomes = await asyncio.gather(*map(passes, forks, CANDIDATES))
            winner = await forks[outcomes.index(True)].keep()

        # The original and the other forks have gone. The winner lasts until it is destroyed.
        try:
            solution = await winner.files.read_text("/work/largest.sh")
            assert solution == CANDIDATES[1]
            print("the winner:", solution)
        finally:
            await winner.destroy()


asyncio.run(main())
