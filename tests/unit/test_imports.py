"""The layering that docs/architecture.md describes."""

import ast
import sys
from pathlib import Path

import pytest

import sandbox

PACKAGE = Path(sandbox.__file__).parent
LAYERS = ["__main__", "cli", "launch", "plan", "engine", "gateway", "workspace", "agents", "config"]
FILES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse((PACKAGE / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


@pytest.mark.parametrize("layer", sorted({path.parts[0] for path in FILES}))
def test_imports_run_one_way(layer):
    for path in (path for path in FILES if path.parts[0] == layer):
        for names in imports(path):
            where = f"{path} imports {'.'.join(names)}"
            if layer == "guest":
                assert names[0] in sys.stdlib_module_names, where
            elif names[0] == "sandbox":
                assert depth(names[-1 if len(names) == 1 else 1]) >= depth(Path(layer).stem), where
            else:
                assert layer == "cli" or names[0] not in ("click", "rich"), where
