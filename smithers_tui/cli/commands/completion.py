import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.option(
    "--name",
    type=click.Choice(["smithers", "smithers-tui"]),
    default="smithers",
    help="The command to complete. [default: smithers]",
)
@click.pass_context
def command(ctx: click.Context, shell: str, name: str) -> None:
    """Print a shell's completion script.

    \b
    bash  eval "$(smithers completion bash)"   in ~/.bashrc
    zsh   eval "$(smithers completion zsh)"    in ~/.zshrc, after compinit
    fish  smithers completion fish | source    in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, name, "_SMITHERS_COMPLETE").source())
