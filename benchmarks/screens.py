"""Every screen of the TUI on a small and a large suite: from a key until the terminal has been sent its effect.

Give numbers of cases to use those sizes. One case in ten fails, and each has a score.
"""

import sys
import tempfile
from functools import partial

from watch import save
from workload import case, make_project, terminal, timed

FLOW = """
from smithers_tui import task, workflow
from smithers_tui.scorers import latency_scorer

@task(scorers={"speed": latency_scorer(target_ms=1, max_ms=9)})
async def third(word: str) -> dict:
    return {"text": word}

@workflow
async def chain(word: str) -> None:
    await third(word)
"""
ENTER, ESCAPE, PALETTE = "\r", "\x1b", "\x10"
# A step with no name only leads to the next.
STEPS = [
    ("Open a stored run", ENTER, "case9 "),
    ("Next red case", "n", "case19 +Result"),
    ("Tasks tab", "]", "Arguments"),
    ("Only reds", "!", "! only"),
    ("", "!", "Cases"),
    ("Group by cause", "m", "Causes"),
    ("", "m/", "filter:"),
    ("Filter", "x3" + ENTER, "/x3"),
    ("Accept: show the edit", "a", "write it"),
    ("", ESCAPE, "Cases"),
    ("Help", "?", "Keys"),
    ("", ESCAPE, "Cases"),
    ("Palette", PALETTE, "Search for commands"),
    ("", ESCAPE, "Cases"),
    ("Compare", "c", "STILL RED"),
    ("Optimize", "4", "No rewritten prompts"),
    ("Scores", "5", "speed"),
    ("", "6", "Real runs"),
    ("Runs, with evals", "!", "FINISHED"),
    ("", "2", "Cases"),
    ("Rerun a case", "r", "reran 1 case"),
    ("", "w", "watching"),
]


def measure(cases):
    times = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_project(scratch, 0)
        path = folder / "evals/chain.jsonl"
        path.write_text("".join(case(n, word=f"x{n % 7}" if n % 10 == 9 else None) for n in range(cases)))
        (folder / "chain.py").write_text(FLOW)
        for _ in range(2):
            timed(folder, None, "eval", "-j", 64, codes=(1,))
        with terminal(folder, None, "tui", "-j", 64) as screen:
            times["Start"] = screen.until("FAIL 90")
            for name, keys, effect in STEPS:
                times[name] = screen.after(keys, effect)
                screen.drain(0.5 + cases / 100_000)
            screen.drain(cases / 20_000)
            edit = partial(save, path, case(2), case(2, expected="other"))
            times["Watch: an expectation edit"] = screen.after(edit, "broke 1")
    return times


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [100, 100_000]
    results = [measure(size) for size in sizes]
    print("|", *(f"| {size:,} cases" for size in sizes), "|\n" + "|---" * (len(sizes) + 1) + "|")
    for name in filter(None, results[0]):
        print("|", name, *(f"| {times[name] * 1000:,.0f} ms" for times in results), "|")
