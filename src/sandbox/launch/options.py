"""The options that stand before the subcommand."""

from typing import NamedTuple


class Options(NamedTuple):
    agent: str | None = None
    engine: str | None = None
    runtime: str | None = None
    image: str | None = None
    full: bool = False
    network: str | None = None
    ro: tuple[str, ...] = ()
    rw: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    host_port: tuple[str, ...] = ()
    isolated: str | None = None
    read_only: bool = False
    clean: bool = False
    dir: str | None = None
    no_continue: bool = False
    dry_run: bool = False
    debug: bool = False
    quiet: bool = False
