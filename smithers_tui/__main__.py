"""The command's entry. The runners' imports take longest, so they begin before even the flags are read."""

import sys

_RUN_WORKFLOWS = ("eval", "up", "approve", "deny", "signal", "score", "optimize")


def main() -> None:
    if sys.argv[1:] and sys.argv[1] in _RUN_WORKFLOWS:
        from smithers_tui.engine.runner.nursery import start_early

        start_early()
    from smithers_tui.cli.main import run_and_exit

    run_and_exit()


if __name__ == "__main__":
    main()
