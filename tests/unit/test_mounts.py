from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.errors import SandboxError
from sandbox.plan.mounts import arrange
from sandbox.spec import Guard, Mount

FILE, EMPTY = Path("/cover/file"), Path("/cover/dir")


def mount(source, access, target=None):
    return Mount(Path(source), Path(target or source), access == "rw", "why")


def table(ours, asked=(), guards=()):
    return [
        (str(m.source), str(m.target), "rw" if m.writable else "ro")
        for m in arrange(ours, asked, guards, FILE, EMPTY)
    ]


def guard(path, hidden=False, is_dir=True):
    return Guard(Path(path), is_dir, hidden, "guarded")


def test_a_guard_is_remounted_and_its_parents_are_pinned():
    assert table([mount("/w", "rw")], guards=[guard("/w/a/b/.git")]) == [
        ("/w", "/w", "rw"),
        ("/w/a", "/w/a", "rw"),
        ("/w/a/b", "/w/a/b", "rw"),
        ("/w/a/b/.git", "/w/a/b/.git", "ro"),
    ]


def test_a_writable_mount_at_or_below_a_guard_is_read_only():
    asked = [mount("/r/.git", "rw"), mount("/r/.git/hooks", "rw", "/hooks")]
    assert table([], asked, [guard("/r/.git")]) == [
        ("/r/.git/hooks", "/hooks", "ro"),
        ("/r/.git", "/r/.git", "ro"),
    ]


def test_a_hidden_file_is_covered_under_every_name():
    asked = [mount("/w", "ro", "/again")]
    assert table([mount("/w", "rw")], asked, [guard("/w/.env", hidden=True, is_dir=False)]) == [
        ("/w", "/again", "ro"),
        ("/cover/file", "/again/.env", "ro"),
        ("/w", "/w", "rw"),
        ("/cover/file", "/w/.env", "ro"),
    ]


def test_the_private_git_directory_stays_whatever_is_asked():
    ours = [mount("/w", "rw"), mount("/state/git", "rw", "/w/.git")]
    assert table(ours, [mount("/w/.git", "rw")], [guard("/w/.git", hidden=True)]) == [
        ("/w", "/w", "rw"),
        ("/state/git", "/w/.git", "rw"),
    ]


@pytest.mark.parametrize(("ours", "asked"), [("ro", "rw"), ("rw", "ro")])
def test_read_only_wins_for_the_workspace_itself(ours, asked):
    assert table([mount("/w", ours)], [mount("/w", asked)]) == [("/w", "/w", "ro")]


@pytest.mark.parametrize("target", ["/", "/.sandbox", "/.sandbox/guest/x", "/w"])
def test_our_own_places_are_refused(target):
    with pytest.raises(SandboxError, match="uses that place"):
        table([mount("/w", "rw")], [mount("/data", "ro", target)])


@pytest.mark.parametrize("name", ["a\nb", "a ", "a\udcff"])
def test_paths_that_engines_cannot_take_are_refused(name):
    with pytest.raises(SandboxError, match="engines do not take"):
        table([mount(f"/{name}", "rw")])


paths = st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map(lambda p: Path("/", *p))
mounts = st.builds(Mount, paths, paths, st.booleans(), st.just("why"))
guards = st.builds(Guard, paths, st.just(True), st.booleans(), st.just("guarded"))


def serving(plan, inside):
    """As the kernel does: the deepest mount above a path shows it."""
    above = [m for m in plan if inside.is_relative_to(m.target)]
    return max(above, key=lambda m: len(m.target.parts))


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.lists(mounts, max_size=5, unique_by=lambda m: m.target),
    st.lists(guards, min_size=1, max_size=3),
)
def test_no_guarded_path_has_a_writable_alias(asked, guarded):
    plan = arrange([], asked, guarded, FILE, EMPTY)
    targets = [m.target for m in plan]
    assert len(set(targets)) == len(targets) and {m.target for m in asked} <= set(targets)
    assert all(not a.is_relative_to(b) for i, a in enumerate(targets) for b in targets[i + 1 :])
    for one in guarded:
        for outer in plan:
            if outer.source.is_relative_to(one.path):
                assert not outer.writable
            elif one.path.is_relative_to(outer.source):
                names = one.path.relative_to(outer.source).parts
                if serving(plan, outer.target.joinpath(*names)) is outer:
                    assert not outer.writable and not one.hidden
                # The next directory on the way is a mount point, so it cannot be renamed.
                assert not outer.writable or outer.target / names[0] in targets
