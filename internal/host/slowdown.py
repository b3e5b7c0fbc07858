"""A fixed piece of typical Python, timed in a guest and on the host.

It prints a line before the first round and after each, holding the CPU time so far.
Only built-in modules may be imported.
"""

import time


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def work(size: int) -> int:
    primes = [n for n in range(2, size) if all(n % d for d in range(2, int(n**0.5) + 1))]
    counts: dict[str, int] = {}
    for n in range(4 * size):
        word = str(n * 7919 % 1009)[::-1].zfill(4)
        counts[word] = counts.get(word, 0) + 1
    ranked = sorted(counts.items(), key=lambda item: (item[1], item[0]))
    total = 0
    for n in range(12 * size):
        total = (total * 31 + n) % 1000003
    return total + len(primes) + len(ranked) + fib(size.bit_length() + 9)


work(300)  # so that an emulator has translated the interpreter
for _ in range(8):
    print(time.process_time(), flush=True)
    work(2500)
print(time.process_time(), flush=True)
