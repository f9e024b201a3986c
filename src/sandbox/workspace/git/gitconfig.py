"""Which of the host's git settings a sandbox gets. Those that run or unlock something stay out."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LAST_WINS = re.compile(
    r"core\.(filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|sparsecheckout(cone)?)"
    r"|index\.sparse|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)"
    r"|remote\.pushdefault|remote\..+\.(promisor|partialclonefilter|tagopt)"
    r"|branch\..+\.(remote|pushremote|rebase)|submodule\..+\.(active|url)|lfs\.url"
    # Without its program, a required filter fails and so cannot let plain text into a commit.
    r"|filter\..+\.required"
)
_ADD_UP = re.compile(r"remote\..+\.(url|pushurl|fetch)|branch\..+\.merge|submodule\.active")
_ADDRESS = re.compile(r"(?P<scheme>.*?://)(?:(?P<user>[^/]*)@)?(?P<rest>[^?#]*)", re.DOTALL)


def shared(settings: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for key, value in settings:
        if "://" in key:  # a remote that is named by its address
            continue
        if _ADD_UP.fullmatch(key):
            chosen.setdefault(key, []).append(without_credentials(value))
        elif _LAST_WINS.fullmatch(key):
            chosen[key] = [without_credentials(value)]
    return chosen


def without_credentials(value: str) -> str:
    """A token can stand as the user, the password or the query. Only SSH needs its user."""
    address = _ADDRESS.match(value)
    if not address:
        return value
    user = (address["user"] or "").partition(":")[0] if "ssh" in address["scheme"] else ""
    return f"{address['scheme']}{user}{'@' if user else ''}{address['rest']}"


def scrub(text: str) -> str:
    """A config file without its tokens. An address keeps a user name that looks like none."""

    def address(found: re.Match[str]) -> str:
        plain = re.fullmatch(r"(?i)https?://([\w.-]{1,19}|[a-z.-]+)@[^@?]*", found[0])
        return found[0] if plain else without_credentials(found[0])

    text = re.sub(
        r"(?im)^[ \t]*((extraheader|password|[a-z-]*token)[ \t]*=|helper\b.*password=).*$", "", text
    )
    text = re.sub(r'(?im)^([ \t]*proxy[ \t]*=[ \t]*"?)[^\s/]+@', r"\1", text)  # it needs no scheme
    return re.sub(r'(?i)https?://([^\s"/]*@)?[^\s"#]+', address, text)
