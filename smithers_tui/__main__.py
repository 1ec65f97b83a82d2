"""The command's entry. The runners' imports take longest, so they begin before even the flags are read."""

import sys


def main() -> None:
    if sys.argv[1:2] in (["eval"], ["up"]):
        from smithers_tui.engine.runner.nursery import start_early

        start_early()
    from smithers_tui.cli.main import run_and_exit

    run_and_exit()


if __name__ == "__main__":
    main()
