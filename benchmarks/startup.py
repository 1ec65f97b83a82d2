"""Start-up: `--help`, a one-case eval, and the TUI's first paint."""

import tempfile
import time

from peers.provider import serving
from workload import environment, make_project, summary, terminal, timed

TIMES = 11


def first_paint(folder, env):
    began = time.perf_counter()
    with terminal(folder, env) as screen:
        return screen.until("PASS 1/1", began)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving() as provider:
        folder, env = make_project(scratch, 1), environment(provider)
        timed(folder, env, "eval"), first_paint(folder, env)
        print("--help:", summary([timed(folder, env, "--help") for _ in range(TIMES)]))
        print("eval, one case:", summary([timed(folder, env, "eval") for _ in range(TIMES)]))
        print("TUI, with its suites listed:", summary([first_paint(folder, env) for _ in range(TIMES)]))
