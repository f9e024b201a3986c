"""Which of the user's MCP definitions reach a sandbox."""

import pytest

from sandbox.agents import mcp

COMMANDS = [
    "npx -y @modelcontextprotocol/server-filesystem . /usr/share ~/notes",
    "npx @playwright/mcp@latest --browser=firefox --headless",
    "npx -y mcp-remote https://mcp.example.test/sse",
    "npx -y @upstash/context7-mcp --api-key ${KEY}",
    "/usr/local/bin/uvx mcp-server-git@2025.1.14 --repository ./repo",
    "uvx --from git+https://example.test/a/serena serena start-mcp-server --context ide",
    "uv --directory /usr/src/weather run weather",
    "python3 -m my_server --port 8000",
    "node build/index.js --transport stdio",
    "pnpm dlx shadcn@latest mcp",
    "github-mcp-server stdio",
]


def passed_on(server):
    servers, withheld = mcp.without_secrets({"one": server}, lambda one, names: one | {"n": names})
    assert "hunter" not in str((servers, withheld))
    assert servers or withheld
    return "one" in servers


@pytest.mark.parametrize("command", COMMANDS)
def test_common_commands_come_along_until_a_word_is_added(command):
    program, *args = command.split()
    assert passed_on({"command": program, "args": args})
    assert passed_on({"command": [program, *args]})
    for extra in ("hunter", "-phunter", "--x=hunter", "-y hunter", "-m hunter", "run hunter"):
        assert not passed_on({"command": program, "args": [*args, *extra.split()]})


@pytest.mark.parametrize(
    "server",
    [
        {"url": "http://localhost:3845/mcp"},
        {"url": "https://a.test/v1/mcp/", "headers": {"Authorization": "Bearer ${TOKEN}"}},
        {"command": "x", "env": {"A": "hunter"}, "oauth": {"clientSecret": "hunter"}},
        {"enabled": False},
    ],
)
def test_other_definitions_come_without_their_secrets(server):
    assert passed_on(server)


@pytest.mark.parametrize(
    "server",
    [
        {"url": "https://a.test/mcp", "http_headers": {"X-Key": "hunter"}},
        {"url": "https://a.test/mcp", "headers": ["X-Key: hunter"]},
        {"url": "https://a.test/mcp?k=hunter"},
        {"url": "https://a.test/hunter/mcp"},
        {"url": "https://me:hunter@a.test"},
        {"command": "/usr/bin/x hunter"},
        {"command": "npx", "args": ["--otp", "hunter", "package"]},
        {"command": "npx", "args": ["-hunter", "package"]},
        {"command": "x", "args": ["--password", "./hunter"]},
        {"command": "x", "args": ["/hunter/2"]},
        {"command": "x", "args": [1234]},
        {"command": "x", "args": {"a": "hunter"}},
        {"command": "x", "args": ["postgres://me:hunter@db.test/a"]},
        {"command": "sh", "args": ["-c", "KEY=hunter x"]},
    ],
)
def test_a_definition_with_an_unknown_word_stays_on_the_host(server):
    assert not passed_on(server)
