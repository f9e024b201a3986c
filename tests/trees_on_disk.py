"""Making small trees of files, and describing them exactly."""

import os
import stat


def populate(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def picture(root):
    """The mode and the bytes or target of everything but the top .git."""
    found = {}
    for directory, folders, files in os.walk(root):
        if directory == str(root) and ".git" in folders:
            folders.remove(".git")
        for path in (root / directory / name for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            target = os.readlink(path) if stat.S_ISLNK(mode) else None
            found[str(path.relative_to(root))] = (stat.filemode(mode), content, target)
    return found
