"""`sandbox image`: build, pull and remove images."""

from __future__ import annotations

import click

from sandbox.cli.output import sayer
from sandbox.config.schema import Config
from sandbox.engine import bootstrap, build, image
from sandbox.engine.builder import Builder, warm
from sandbox.engine.detect import detect
from sandbox.errors import SandboxError
from sandbox.launch.options import Options
from sandbox.launch.settings import anywhere
from sandbox.plan import runtime
from sandbox.text import count, printable


@click.group("image")
def group() -> None:
    """Build, pull or remove images."""


def builder_for(options: Options) -> tuple[Builder, Config]:
    host, config = anywhere(options)
    engine = detect(host, config)
    selected = runtime.select(host, engine, config)
    return Builder(engine, host, selected, sayer(options), verbose=options.debug), config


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
    if config.image.name:
        raise SandboxError(
            f"`image.name` is {printable(config.image.name)}, which is used as it is.",
            "Fetch it with `sandbox image pull`, or remove that setting to build ours.",
        )
    versions = dict(pin.partition("=")[::2] for pin in pins)
    build.rebuild(builder._replace(fresh=fresh), config, versions, registry=not no_registry)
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
    build.mark_changed(builder.host)
    warm(builder, config.image.name)
    builder.say(f"{config.image.name} is ready")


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
    builder.say(f"Removed {count(len(names), 'image')}")
