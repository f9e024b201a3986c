"""The repositories that the benchmarks run in. `python benchmarks/trees.py small|large DIR`."""

import subprocess
import sys
from pathlib import Path

FILES_PER_DIRECTORY = 20


def small(root):
    return repository(root, files=1_000, refs=200)


def large(root):
    return repository(root, files=100_000, refs=20_000)


def repository(root, files, refs):
    """A clean checkout of one commit, three directories deep, with packed objects and refs."""

    def git(*args, stdin=None):
        subprocess.run(["git", "-C", root, *args], input=stdin, check=True)

    Path(root).mkdir(parents=True, exist_ok=True)
    git("init", "--quiet", "--initial-branch=main")
    stream = ["commit refs/heads/main\nmark :1\ncommitter B <b@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        directory = number // FILES_PER_DIRECTORY
        text = "".join(f"value_{number}_{line} = {number * line}\n" for line in range(20))
        path = f"src/p{directory // 50}/m{directory % 50}/f{number}.py"
        stream.append(f"M 644 inline {path}\ndata {len(text)}\n{text}")
    git("fast-import", "--quiet", stdin="".join(stream).encode())
    head = subprocess.check_output(["git", "-C", root, "rev-parse", "main"], text=True).strip()
    names = sorted(f"refs/tags/v{number}" for number in range(refs))
    Path(root, ".git/packed-refs").write_text("".join(f"{head} {name}\n" for name in names))
    git("-c", "checkout.workers=2", "reset", "--quiet", "--hard")
    return Path(root)


if __name__ == "__main__":
    {"small": small, "large": large}[sys.argv[1]](sys.argv[2])
