import click

from smithers_tui.cli import output


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of case files, for an editor."""
    import json

    from smithers_tui.engine.suite.case_schema import case_file_schema

    output.echo(json.dumps(case_file_schema(), indent=2))
