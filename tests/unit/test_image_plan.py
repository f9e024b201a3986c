"""Image names, the stages that lead to them, and what a build takes from the user's settings."""

from pathlib import Path

import pytest
import trustme

from sandbox.config.schema import Config, Image
from sandbox.engine import build, builder, image, mirrors
from sandbox.errors import SandboxError
from sandbox.spec import Dirs, Engine, Host


def host(home, **environ):
    return Host(1717, 1717, "me", home, Dirs(home, home, home), {"PATH": "", **environ})


def test_the_name_follows_what_goes_into_the_image(tmp_path):
    ca = tmp_path / "ca.pem"
    trustme.CA().cert_pem.write_to_path(ca)
    configs = [
        Config(),
        Config(agent="claude"),
        Config(siblings=("claude",)),
        Config(image=Image(flavor="full")),
        Config(image=Image(base="ubuntu")),
        Config(image=Image(packages=("a", "b"))),
        Config(image=Image(ca_certs=(ca,))),
    ]
    names = [image.name(config) for config in configs]
    assert len(set(names)) == len(configs)
    assert [build.steps(config, build.Choices())[-1].tag for config in configs] == names

    assert image.name(Config(siblings=("codex",))) == names[0]
    assert image.name(Config(image=Image(packages=("b", "a", "b")))) == names[5]
    assert image.name(Config(image=Image(name="mine", flavor="full"))) == "mine"
    trustme.CA().cert_pem.write_to_path(ca)
    assert image.name(configs[6]) != names[6]


def test_a_derived_image_starts_from_the_plain_one():
    config = Config(siblings=("claude",), image=Image(packages=("sl",)))
    steps = build.steps(config, build.Choices())
    assert [step.stage for step in steps] == ["core", "agent", "agent", "packages"]
    assert steps[1].tag == image.name(Config())


def test_a_builds_variables_change_its_content_and_not_its_name():
    choices = build.Choices({"CODEX_VERSION": "9.9.9"}, pem="PEM")
    core, codex = build.steps(Config(), choices)
    assert (core.pem, codex.args["AGENT_VERSION"]) == ("PEM", "9.9.9")
    assert codex.tag == image.name(Config())
    assert choices.generation != build.Choices().generation


def test_only_the_mirrors_own_npm_token_carries_over(tmp_path):
    (tmp_path / ".npmrc").write_text(
        '\ufeffregistry = "https://npm.company.test/all/"\r\n'
        "; registry=https://old.test/\r\n"
        "//npm.company.test/all/:_authToken=${TOKEN}\r\n"
        "//npm.company.test.other.test/:_authToken=publishing\r\n"
        "strict-ssl=false\r\n"
    )
    assert mirrors.settings(host(tmp_path, TOKEN="reading"))["NPMRC"].splitlines() == [
        "registry=https://npm.company.test/all/",
        "//npm.company.test/all/:_authToken=reading",
    ]


def test_pip_and_conda_mirrors_carry_over(tmp_path):
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[global]\nindex_url = https://a:b%40@pip.test/simple")
    (tmp_path / ".condarc").write_text("channel_alias: https://conda.test/\n")
    found = mirrors.settings(host(tmp_path))
    assert found["PIP_INDEX_URL"] == "https://a:b%40@pip.test/simple"
    assert found["CONDA_FORGE_MIRROR"] == "https://conda.test/conda-forge"
    assert mirrors.settings(host(tmp_path, PIP_INDEX_URL="mine"))["PIP_INDEX_URL"] == "mine"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://apt.test/debian/", "https://me:p%40ss@apt.test/debian/"),
        ("https://apt.test.other.test/debian/", "https://apt.test.other.test/debian/"),
        ("http://apt.test/debian/", "http://apt.test/debian/"),
    ],
)
def test_an_apt_login_goes_only_where_apt_would_send_it(tmp_path, url, expected):
    (tmp_path / "auth.conf").write_text("machine apt.test login me password p@ss\n")
    assert mirrors.with_apt_login(url, tmp_path) == expected


def test_no_password_is_in_the_builders_argv_or_context(tmp_path, monkeypatch):
    seen = {}

    def record(_, title, command, env):
        files = (path for path in Path(command[-1]).rglob("*") if path.is_file())
        seen.update(public=" ".join((*command, *map(Path.read_text, files))), env=env)

    monkeypatch.setattr(builder, "follow", record)
    user = host(tmp_path, PIP_INDEX_URL="https://me:hunter2@pip.test")
    engine = Engine("docker", "/bin/docker", "28", False, False, (), ())
    step = build.steps(Config(), build.Choices())[0]
    builder.run_step(builder.Builder(engine, user, None, print), step, "base", "label")
    assert "hunter2" in str(seen["env"])
    assert "hunter2" not in seen["public"]

    apple = builder.Builder(engine._replace(kind="apple"), user, None, print)
    with pytest.raises(SandboxError, match="visible on a command line"):
        builder.run_step(apple, step, "base", "label")
