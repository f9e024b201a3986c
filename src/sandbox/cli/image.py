"""`sandbox image`: build, pull and remove images."""

from __future__ import annotations

import sys
from functools import partial

import click

from sandbox.cli.output import sayer
from sandbox.config.schema import Config
from sandbox.engine import bootstrap, build, certs, image
from sandbox.engine.builder import Builder, warm
from sandbox.engine.calls import image_id
from sandbox.engine.detect import detect
from sandbox.errors import SandboxError
from sandbox.launch.options import Options
from sandbox.launch.settings import anywhere
from sandbox.plan import runtime
from sandbox.text import count


@click.group("image")
def group() -> None:
    """Build, pull or remove images."""


def builder_for(options: Options) -> tuple[Builder, Config]:
    host, config = anywhere(options)
    engine = detect(host, config)
    selected = runtime.select(host, engine, config)
    builder = Builder(engine, host, selected, sayer(options))
    if options.debug:
        builder = builder._replace(show=partial(click.echo, err=True))
    elif sys.stderr.isatty() and not options.quiet:
        builder = with_spinner(builder)
    return builder, config


def with_spinner(builder: Builder) -> Builder:
    """Keep the time taken and the latest line of output below our messages."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.table import Column

    latest = TextColumn(
        "{task.description}", "dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    progress = Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        latest,
        console=Console(stderr=True),
        expand=True,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = progress.add_task("")
    click.get_current_context().call_on_close(progress.stop)

    def say(text: str) -> None:
        progress.stop()
        builder.say(text)
        progress.update(task, description="")
        progress.start()

    return builder._replace(say=say, show=lambda line: progress.update(task, description=line))


@group.command("build")
@click.option(
    "--build-arg",
    "pins",
    metavar="NAME=VERSION",
    multiple=True,
    help="Choose a version, as in CODEX_VERSION=latest.",
)
@click.option("--fresh", is_flag=True, help="Reuse nothing, and so pick up security updates.")
@click.option("--no-registry", is_flag=True, help="Make the base from Debian's packages.")
@click.pass_obj
def build_image(options: Options, pins: tuple[str, ...], fresh: bool, no_registry: bool) -> None:
    """Build the image that your settings ask for.

    EXTRA_CA_CERT_PATH names a certificate authority for it to trust. --debug shows all output.
    """
    builder, config = builder_for(options)
    if not config.image.name:
        versions = dict(pin.partition("=")[::2] for pin in pins)
        build.rebuild(builder._replace(fresh=fresh), config, versions, registry=not no_registry)
    else:
        builder.say("There is nothing to build: `image.name` is used as it is")
        if not image.exists(builder.engine, config.image.name):
            bootstrap.pull(builder, config.image.name)
        warm(builder, config.image.name)
    builder.say(f"{image.name(config)} is ready")


@group.command("pull")
@click.pass_obj
def pull_image(options: Options) -> None:
    """Fetch the image that `image.name` or --image names."""
    builder, config = builder_for(options)
    if not config.image.name:
        raise SandboxError(
            "There is nothing to pull: the default image is built on this machine.",
            "Run `sandbox image build`, or name an image with --image or `image.name`.",
        )
    bootstrap.pull(builder, config.image.name)
    warm(builder, config.image.name)
    builder.say(f"{config.image.name} is ready")


@group.command("id")
@click.pass_obj
def print_id(options: Options) -> None:
    """Print the id of the image that your settings ask for. Fails if it is missing."""
    builder, config = builder_for(options)
    if not (found := image_id(builder.engine, image.name(config))):
        raise SandboxError(
            f"{builder.engine.kind} does not have {image.name(config)}.",
            "Run `sandbox image build`.",
        )
    click.echo(found)


@group.command("rm")
@click.pass_obj
def remove_images(options: Options) -> None:
    """Remove every image that sandbox has built."""
    builder, _ = builder_for(options)
    names = build.built(builder.engine)
    build.discard(builder.engine, names | {bootstrap.BOOTSTRAPPED})
    if left := build.built(builder.engine):
        raise SandboxError(
            f"Still in use: {', '.join(sorted(left))}.", "Run `sandbox stop --all` and try again."
        )
    (builder.host.dirs.state / certs.BUILD_RECORD).unlink(missing_ok=True)
    builder.say(f"Removed {count(len(names), 'image')}")
