"""Flags that several commands share. Defaults live in the engine, so that `smithers.toml` can change them."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from smithers_tui.cli.completing import complete

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False)


def group(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Only those that the user typed."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in flags.items() if source(name) is ParameterSource.COMMANDLINE}


def output_format(*extra: str) -> Callable[[F], F]:
    choices = click.Choice(["text", "json", *extra])
    return click.option("--format", "style", type=choices, default="text", help="With json, stdout is one document.")


suite: Callable[[Any], Any] = group(
    click.argument("workflow", required=False, type=click.Path(), shell_complete=complete),
    click.option("-c", "--cases", type=FILE, help="The case file: JSONL or JSON."),
    click.option(
        "-s",
        "--suite",
        metavar="NAME",
        shell_complete=complete,
        help="The suite's name. [default: the case file's stem]",
    ),
)
tooling: Callable[[Any], Any] = group(
    click.option("--root", type=click.Path(file_okay=False, exists=True), help="The folder that tools work in."),
    click.option("--allow-network", is_flag=True, help="Let the bash tool reach beyond loopback."),
    click.option("--tool-timeout-ms", metavar="MS", help="Time for one tool call. [default: 60000]"),
    click.option("--max-output-bytes", metavar="N", help="Cut a tool's output here. [default: 200000]"),
)
optimization: Callable[[Any], Any] = click.option(
    "--optimization", type=FILE, help="Run with this artifact's prompt patches."
)
running: Callable[[Any], Any] = group(
    click.option(
        "-j", "--concurrency", metavar="N|auto", help="Cases at once; auto finds the provider's limit. [default: 1]"
    ),
    click.option("--workers", metavar="N", help="Processes to spread them over. [default: as many as help]"),
    click.option("--max-concurrency", metavar="N", help="Tasks at once in one run. [default: 4]"),
    click.option("--timeout", metavar="SECONDS", help="Time for one case. [default: 1800]"),
    click.option("--max-cases", metavar="N", help="Only the first N cases."),
    click.option("--agent-model", metavar="MODEL", help="Use this model for every Agent."),
    click.option("--judge-provider", metavar="NAME", help="The judge's provider. [default: the workflow's own]"),
    click.option("--judge-model", metavar="MODEL", help="The judge's model."),
    click.option(
        "--include-output/--no-include-output", default=True, help="Put output text in reports. [default: on]"
    ),
    click.option("--include-input/--no-include-input", default=True, help="Put input text in reports. [default: on]"),
    tooling,
    click.option("--allow-side-effects", is_flag=True, help="Really run tasks and tools marked side_effect."),
    click.option("--log/--no-log", default=None, help="Write the run's events as NDJSON. [default: off]"),
    click.option("--log-dir", type=click.Path(file_okay=False), help="Where to write them; implies --log."),
)
evaluating: Callable[[Any], Any] = group(
    click.option("--case", metavar="ID", shell_complete=complete, multiple=True, help="Only this case. Repeatable."),
    click.option(
        "--tag", metavar="TAG", shell_complete=complete, multiple=True, help="Only cases with this tag. Repeatable."
    ),
    click.option("--only-failed", is_flag=True, help="Only cases whose latest verdict is red."),
    click.option("--sample", metavar="N", help="Only N cases, picked at random."),
    click.option("--seed", metavar="N", help="The seed of --sample. [default: 0]"),
    click.option("--shard", metavar="I/N", help="Only the Ith of N parts of the cases; `merge` joins the reports."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the cases on this Dask cluster."),
    click.option("--repeat", metavar="N", help="Run each case N times; it passes only if every repeat does."),
    optimization,
    click.option("--max-cost", metavar="DOLLARS", help="Make no more calls once this is spent. [watch: 5]"),
    click.option("--run-label", metavar="LABEL", help="A name for this run. [default: the time]"),
    click.option("-r", "--report", type=FILE, help="Where the report goes. [default: .smithers/evals/SUITE.json]"),
    click.option("--force", is_flag=True, help="Let the report replace a file that is not a report."),
    click.option("--resume", is_flag=True, help="Continue the last interrupted run, or the one named by --run-label."),
    click.option("--baseline", type=FILE, help="Fail only for what is worse than in this report."),
    click.option("--watch", is_flag=True, help="After each save, redo what it affects."),
    click.option("--poll", is_flag=True, help="Watch by polling, for network and container mounts."),
)
