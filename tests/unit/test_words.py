import pytest

from sandbox.cli.main import COMMANDS, cli
from sandbox.cli.words import AGENT, sort_words


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", f"{AGENT} --"),
        ("--no-continue", f"--no-continue {AGENT} --"),
        ("mcp list", f"{AGENT} -- mcp list"),
        ("--agent claude --model x --quiet", f"--agent claude {AGENT} -- --model x --quiet"),
        ("-- plan --help", f"{AGENT} -- plan --help"),
        ("--agent=claude e --json hi", "--agent=claude exec -- --json hi"),
        ("exec --image a.png -- --help", "exec -- --image a.png -- --help"),
        ("--dir exec exec -", "--dir exec exec -- -"),
        ("run --network off -- ls --full", "--network off run -- ls --full"),
        ("run ls --full", "run ls --full"),
        ("shell -c script x --quiet", "shell -c script x --quiet"),
        ("help undo", "undo --help"),
        ("help me fix this", f"{AGENT} -- help me fix this"),
        ("pull --isolated a", "--isolated a pull"),
        ("image build --full", "--full image build"),
        ("--quiet --help", "--quiet --help"),
        ("--agent", "--agent"),
    ],
)
def test_whose_words_are_whose(typed, meant):
    assert sort_words(typed.split(), cli, COMMANDS) == meant.split()


def commands(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from commands(child)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_has_an_option_that_a_global_one_would_take(name):
    taken = {flag for param in cli.params for flag in param.opts}
    own = {flag for c in commands(cli.get_command(None, name)) for p in c.params for flag in p.opts}
    assert not own & taken
