"""Watch mode on 1,000 cases: from a save to the new verdict on the terminal, and the calls that it took."""

import sys
import tempfile
from functools import partial

from peers.provider import serving
from workload import case, environment, make_project, summary, terminal

CASES = 1000
TIMES = 7


def save(path, old, new):
    draft = path.with_name(".saving")
    draft.write_text(path.read_text().replace(old, new))
    draft.replace(path)


def measure(send):
    with tempfile.TemporaryDirectory() as scratch, serving() as provider:
        folder = make_project(scratch, CASES)
        cases = folder / "evals/chain.jsonl"
        with terminal(folder, environment(provider, send), "tui", "--watch", "-j", 32) as screen:
            screen.until("exit 0")
            broken = 0
            for name, edit in (("expectation", {"expected": "other"}), ("input", {"word": "other"})):
                times, calls = [], set()
                for _ in range(TIMES):
                    screen.drain(1), provider.counts()
                    broken += 1
                    change = partial(save, cases, case(broken * 50), case(broken * 50, **edit))
                    times.append(screen.after(change, f"{CASES - broken} pass  {broken} fail"))
                    calls.add(provider.counts().answered)
                print(f"{send}, {name} edit: {summary(times)}, {calls} calls")
            times, calls = [], set()
            for _ in range(3):
                screen.drain(2), provider.counts()
                times.append(
                    screen.after(partial(save, folder / "third.md", "Repeat", "Now Repeat"), r" [1-9]\d{0,2}/1,000")
                )
                screen.until("third.md changed: nothing fixed")
                calls.add(provider.counts().answered)
            print(f"{send}, prompt edit, to the first result: {summary(times)}, {calls} calls in the round")


if __name__ == "__main__":
    for send in sys.argv[1:] or ("direct", "litellm"):
        measure(send)
