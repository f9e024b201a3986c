import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.sources import resolve, within


@pytest.fixture
def tree(tmp_path):
    for name in ("work", "outside/deep"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "outside/secret").write_text("secret")
    (tmp_path / "work/planted").symlink_to("../outside")
    (tmp_path / "via").symlink_to("work/planted")
    (tmp_path / "down").symlink_to(tmp_path / "outside/deep")
    return tmp_path


@settings(derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["work", "planted", "via", "down", "..", "deep"]), max_size=5))
def test_resolve_agrees_with_the_system(tree, names):
    path = tree.joinpath(*names)
    assert resolve(path, []) == Path(os.path.realpath(path))


@pytest.mark.parametrize("name", ["work/planted", "work/planted/secret", "via/secret"])
def test_a_link_in_an_untrusted_tree_chooses_nothing(tree, name):
    with pytest.raises(SandboxError, match="planted is a link"):
        resolve(tree / name, [tree / "work"])


def test_within_compares_whole_names():
    assert within("/a/b", "/a") and within("/a", "/a") and within("/a", "/")
    assert not within("/ab", "/a")


def test_nothing_is_read_or_removed_through_a_link(tree):
    with pytest.raises(OSError):
        nofollow.read(tree / "work", "planted/secret", 10)
    nofollow.remove(tree / "work", "planted/secret")
    nofollow.remove(tree, "work")
    assert not (tree / "work").exists()
    assert (tree / "outside/secret").read_text() == "secret"


@pytest.mark.parametrize(("text", "complaint"), [('{"version": 2}', "format 2"), ("[", "damaged")])
def test_a_record_that_we_cannot_read_is_named(tmp_path, text, complaint):
    (tmp_path / "record").write_text(text)
    with pytest.raises(SandboxError, match=complaint):
        store.load(tmp_path / "record")
