"""`sandbox completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, in ~/.bashrc:  eval "$(sandbox completion bash)"
    zsh, in ~/.zshrc:    eval "$(sandbox completion zsh)"
    fish, once:          sandbox completion fish > ~/.config/fish/completions/sandbox.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "sandbox", "_SANDBOX_COMPLETE").source())
