"""`sandbox diff` and `sandbox undo`. Neither needs an engine or a valid configuration."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from sandbox.cli import output
from sandbox.errors import FAILURE_STATUS, SandboxError
from sandbox.launch.options import Options
from sandbox.launch.settings import locate, scope
from sandbox.text import count, listed, printable
from sandbox.workspace import guards
from sandbox.workspace.discover import command
from sandbox.workspace.git.hostview import HostView
from sandbox.workspace.patterns import below, hides, lineage, under
from sandbox.workspace.undo import heads, restore, summary
from sandbox.workspace.undo.history import History, Record
from sandbox.workspace.undo.objects import Change
from sandbox.workspace.undo.patch import Patch, patches, spelled_out

_SHOWN = 20
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_VERBS = {"added": "restore", "modified": "revert", "deleted": "delete"}

run_option = click.option(
    "--run",
    "number",
    type=click.IntRange(1),
    metavar="N",
    help="An earlier run, from `diff --list`.",
)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(readable=False))
@click.option("--stat", is_flag=True, help="One line for each file, with its counts of lines.")
@click.option("--name-only", is_flag=True, help="Only the paths.")
@click.option("--raw", is_flag=True, help="Do not spell out control characters.")
@click.option("--list", "listing", is_flag=True, help="List the runs that can be undone.")
@run_option
@output.json_option
@click.pass_obj
def diff(
    options: Options,
    paths: tuple[str, ...],
    stat: bool,
    name_only: bool,
    raw: bool,
    listing: bool,
    number: int | None,
    as_json: bool,
) -> None:
    """Show what the last run changed, in all files or in PATHS."""
    history, say = _history(options), output.sayer(options)
    if listing:
        _list(history, as_json)
        return
    wanted = _below_root(history, paths)
    with history.locked():
        for note in history.news():
            say(note)
        run = (None if number else _unfinished(history)) or _find(history, number)
        changes = _changes(history, run) if run else []
    changes = [c for c in changes if not wanted or "" in wanted or under(c.path, wanted)]
    caches = {summary.cache(c.path) for c in changes if history.is_cache(c.path)}
    caches -= set(map(summary.cache, wanted))
    changes = [change for change in changes if summary.cache(change.path) not in caches]
    if not run:
        say("no run has changed a file here")
        if as_json:
            output.emit_json({"run": None, "changes": [], "caches": [], "left_out": {}})
        return
    withheld = _withheld(options, history, run)

    def render(change: Change) -> list[Patch]:
        return patches(change, history.objects, withheld=withheld(change.path))

    if as_json:
        described = [_describe(c, None if name_only else render(c), not stat) for c in changes]
        rest = {"caches": sorted(caches), "left_out": run.gaps}
        output.emit_json({**_about(run), "changes": described, **rest})
        return
    if name_only:
        click.echo("".join(f"{printable(summary.label(c))}\n" for c in changes), nl=False)
    elif stat and changes:
        rows = [(summary.status(c), _extent(render(c)), summary.label(c)) for c in changes]
        output.table(("CHANGE", "LINES", "PATH"), rows)
    else:
        exact = [_print(part, raw) for change in changes for part in render(change)]
        if not all(exact) and not sys.stdout.isatty():
            say("control characters were spelled out; for a patch to apply, add --raw")
    if wanted and not changes:
        say(f"the run changed nothing in {listed(paths)}")
    if caches:
        say(f"caches changed too: {listed(sorted(caches))}")
    for caveat in _caveats(run):
        say(caveat)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@run_option
@click.pass_obj
def undo(options: Options, yes: bool, number: int | None) -> int:
    """Take back the last run's changes and unpulled commits. A second undo brings them back.

    It lists them and asks first. With --dry-run it only lists them.
    """
    history, say = _history(options), output.sayer(options)
    with history.locked():
        for note in history.news():
            say(note)
        work = _plan(history, number)
    for caveat in _caveats(work.run):
        say(caveat)
    if work.steps and (options.dry_run or not yes):
        steps = _counted(history, work.steps)
        shown = steps if options.dry_run else steps[:_SHOWN]
        for step in shown:
            line = f"{_VERBS[summary.status(step)]:8}{printable(summary.label(step))}"
            click.echo(line, err=not options.dry_run)
        if len(steps) > len(shown):
            click.echo(f"and {len(steps) - len(shown):,} more", err=True)
    _name("left as it is", work.left)
    if not work.steps:
        say("nothing to take back")
        return 0
    if note := heads.outlook(history.workspace, work.heads):
        say(note)
    if options.dry_run or not (yes or _confirmed(work.run)):
        return 0 if options.dry_run else 1
    with history.locked():
        if (
            again := _plan(history, work.run.number, work.resuming)
        ).steps != work.steps and not yes:
            raise SandboxError("Files changed while you were asked.", "Run `sandbox undo` again.")
        remarks = restore.apply(history, again)
    _name("", remarks)
    again_command = command(history.workspace, "undo")
    if any(map(restore.failed, remarks.values())):
        output.say(f"the undo is not complete: remove the cause and run {again_command} again")
        return FAILURE_STATUS
    taken = count(len(_counted(history, again.steps)), "change")
    say(f"took back {taken}; {again_command} again reverses this")
    return 0


def _history(options: Options) -> History:
    host, workspace = locate(options)
    if workspace.isolated and not workspace.tree.is_dir():
        raise SandboxError(
            f"There is no isolated checkout named {workspace.isolated} here.", "See `sandbox ls`."
        )
    return History(workspace, HostView(host, workspace))


def _find(history: History, number: int | None) -> Record | None:
    run = history.find(number)
    if number and not run:
        listing = command(history.workspace, "diff --list")
        raise SandboxError(f"There is no run {number} here.", f"See {listing}.")
    return run


def _unfinished(history: History) -> Record | None:
    """The run that is going on, up to now, if it has changed anything."""
    for run in history.running()[:1]:
        so_far = run._replace(after=history.take(run.omit, run.rules).top)
        if history.counted(_changes(history, so_far)):
            return so_far
    return None


def _changes(history: History, run: Record) -> list[Change]:
    return summary.visible(history.objects.changes(run.before, run.after))


def _counted(history: History, changes: list[Change]) -> list[Change]:
    """Caches are left out, unless there is nothing else."""
    changes = summary.visible(changes)
    return history.counted(changes) or changes


def _plan(history: History, number: int | None, resuming: bool = False) -> restore.Undo:
    if history.running():
        raise SandboxError(
            "A command is still running in this workspace's sandbox.",
            f"Let it end, or run {command(history.workspace, 'stop')}.",
        )
    run = _find(history, number)
    if not run:
        raise SandboxError("No run has changed a file here.", "There is nothing to undo.")
    if not number and run.undoes and run.interrupted:
        return _plan(history, run.undoes, resuming=True)
    return restore.plan(history, run, resuming=resuming)


def _confirmed(run: Record) -> bool:
    if not sys.stdin.isatty():
        raise SandboxError("There is no terminal to ask on, so nothing was undone.", "Add --yes.")
    what = "Reverse the undo" if run.undoes else "Undo the run"
    return click.confirm(f"{what} of {_when(run.started)}?", err=True)


def _name(heading: str, reasons: Mapping[str, str]) -> None:
    for reason in dict.fromkeys(reasons.values()):
        paths = [path for path in reasons if reasons[path] == reason]
        output.say(f"{f'{heading} ({reason})' if heading else reason}: {listed(paths, _SHOWN)}")


def _caveats(run: Record) -> list[str]:
    gaps = [f"{path} ({why})" for path, why in run.gaps.items()]
    cases = {
        "the run is still going": not run.number,
        "the run was cut off, so edits made soon after it may count as its own": run.interrupted,
        "another run went on at the same time, and its changes count too": run.overlapped,
        f"not in the snapshot: {listed(gaps, _SHOWN)}": bool(gaps),
    }
    return [text for text, applies in cases.items() if applies]


def _below_root(history: History, paths: Sequence[str]) -> set[str]:
    root, cwd = history.workspace.root, history.workspace.cwd
    places = {path: os.path.normpath(cwd / path) for path in paths}
    for path, place in places.items():
        if place != str(root) and not below(root, place):
            raise SandboxError(
                f"{printable(path)} is outside the workspace.", f"Name a path in {printable(root)}."
            )
    return {below(root, place) for place in places.values()}


def _withheld(options: Options, history: History, run: Record) -> Callable[[str], bool]:
    """What was hidden during the run is in no snapshot. This is for what would be hidden now."""
    patterns = list(run.rules.hide)
    with suppress(SandboxError):
        patterns += scope(options).config.workspace.hide
    hidden = guards.once_hidden(history.workspace)
    return lambda path: any(
        step in hidden or (hides(step, patterns) and not history.view.tracked(step))
        for step in lineage(path)
    )


def _list(history: History, as_json: bool) -> None:
    with history.locked():
        runs = filter(None, map(history.find, history.numbers()))
        tallies = [(run, _counted(history, _changes(history, run))) for run in runs]
    if as_json:
        output.emit_json([{**_about(run), "files": len(changes)} for run, changes in tallies])
        return
    output.table(
        ("RUN", "STARTED", "WHAT"),
        (
            (
                run.number,
                _when(run.started),
                (f"undo of {run.undoes}: " if run.undoes else "") + summary.tally(changes),
            )
            for run, changes in tallies
        ),
    )


def _when(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(seconds))


def _about(run: Record) -> dict[str, Any]:
    iso = "%Y-%m-%dT%H:%M:%S%z"
    return {
        "run": run.number or None,
        "started": _when(run.started, iso),
        "ended": _when(run.ended, iso) if run.number else None,
        "undoes": run.undoes or None,
        "interrupted": run.interrupted,
        "overlapped": run.overlapped,
    }


def _describe(change: Change, parts: list[Patch] | None, in_full: bool) -> dict[str, Any]:
    described: dict[str, Any] = {
        "path": summary.label(change),
        "status": summary.status(change),
        "old_mode": change.old and f"{change.old.mode:06o}",
        "new_mode": change.new and f"{change.new.mode:06o}",
    }
    if parts:
        remark = next((part.remark for part in parts if part.remark), "")
        described.update(added=_tally(parts, "+"), deleted=_tally(parts, "-"), remark=remark)
        if in_full:
            described["patch"] = "".join(f"{line}\n" for p in parts for line in p.header + p.hunks)
    return described


def _tally(parts: list[Patch], sign: str) -> int:
    return sum(line[0] == sign for part in parts for line in part.hunks)


def _extent(parts: list[Patch]) -> str:
    added, deleted = _tally(parts, "+"), _tally(parts, "-")
    return f"+{added} -{deleted}" if added or deleted else "-"


def _print(part: Patch, raw: bool) -> bool:
    """Returns whether the lines went out as they are."""
    terminal = sys.stdout.isatty()
    header, hunks = part.header, part.hunks
    if not raw:
        # At the end of a line a return overwrites nothing, and a patch for a CRLF file needs it.
        hunks = [
            spelled_out(line[:-1]) + "\r"
            if line[-1] == "\r" and not terminal
            else spelled_out(line)
            for line in hunks
        ]
    if terminal and not os.getenv("NO_COLOR"):
        header = [click.style(line, bold=True) for line in header]
        hunks = [click.style(line, fg=_COLOURS.get(line[0])) for line in hunks]
    click.echo("\n".join(header + hunks).encode(errors="surrogateescape"))
    return hunks == part.hunks
