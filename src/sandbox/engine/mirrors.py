"""How this machine reaches package registries, so that a build can do the same.

Only addresses, the credentials for them and certificates carry over. A setting that turns TLS
checks off does not.
"""

from __future__ import annotations

import configparser
import netrc
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from shutil import which
from urllib.parse import quote, urlsplit

import yaml

from sandbox.engine import certs
from sandbox.engine.calls import invoke
from sandbox.errors import SandboxError
from sandbox.spec import Host

PROXIES = ("http_proxy", "https_proxy", "no_proxy")
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")


def settings(host: Host) -> dict[str, str]:
    """Variables for `data/build/online`. They can hold passwords."""
    environ = host.environ
    found = {
        **{name: environ.get(name) or environ.get(name.upper()) for name in PROXIES},
        **debian(host),
        "NPMRC": npm_registry(npm_config(host)),
        "PIP_INDEX_URL": environ.get("PIP_INDEX_URL")
        or pip_config(host).get("index-url")
        or environ.get("UV_DEFAULT_INDEX")
        or environ.get("UV_INDEX_URL"),
        "CONDA_FORGE_MIRROR": environ.get("CONDA_FORGE_MIRROR") or conda_forge(host),
    }
    return {name: value for name, value in found.items() if value}


def trusted(host: Host) -> str:
    """The authorities that the user's own package clients trust, as PEM."""
    paths = (
        ssl.get_default_verify_paths().openssl_cafile,
        "/etc/ssl/certs/ca-certificates.crt",
        *(host.environ.get(name) for name in CA_VARIABLES),
        npm_config(host).get("cafile"),
        pip_config(host).get("cert"),
    )
    found = []
    for path in dict.fromkeys(filter(None, paths)):
        with suppress(SandboxError):  # nobody gave us these, and a stale one is not our concern
            found += certs.read(Path(os.path.expanduser(path)))
    return certs.as_pem(found)


def text_of(path: str | Path) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def debian(host: Host) -> dict[str, str]:
    found = {}
    if apt := which("apt-get", path=host.environ.get("PATH")):
        targets = invoke(apt, "indextargets", "--format=$(LABEL) $(REPO_URI)", "Origin: Debian")
        for label, name in (("Debian", "DEBIAN"), ("Debian-Security", "DEBIAN_SECURITY")):
            if match := re.search(rf"^{label} (https?://\S+)$", targets.stdout, re.MULTILINE):
                found[f"{name}_MIRROR"] = with_apt_login(match[1])
        proxy = invoke(
            f"{Path(apt).parent}/apt-config", "dump", "--format=%v", "Acquire::http::Proxy"
        )
        found["APT_PROXY"] = proxy.stdout if "://" in proxy.stdout else ""
    if "DEBIAN_MIRROR" in host.environ:
        found["DEBIAN_MIRROR"] = host.environ["DEBIAN_MIRROR"]
        found["DEBIAN_SECURITY_MIRROR"] = host.environ.get("DEBIAN_SECURITY_MIRROR", "")
    return found


def with_apt_login(url: str, apt: Path = Path("/etc/apt")) -> str:
    scheme, _, rest = url.partition("://")
    for path in (apt / "auth.conf", *sorted(apt.glob("auth.conf.d/*.conf"))):
        with suppress(OSError, netrc.NetrcParseError):
            for machine, (login, _, password) in netrc.netrc(path).hosts.items():
                prefix = machine if "://" in machine else f"https://{machine}"
                if re.match(re.escape(prefix.rstrip("/")) + "([:/]|$)", url):
                    return f"{scheme}://{quote(login, '')}:{quote(password or '', '')}@{rest}"
    return url


def npm_config(host: Host) -> dict[str, str]:
    environ = {
        name[11:].lower(): value
        for name, value in host.environ.items()
        if name.lower().startswith("npm_config_")
    }
    text = text_of(environ.get("userconfig") or host.home / ".npmrc")
    text = re.sub(r"\$\{(\w+)\}", lambda match: host.environ.get(match[1], ""), text)
    lines = re.findall(r"^[ \t]*([^#;=\s]+)[ \t]*=(.*)$", text, re.MULTILINE)
    return {**{key: value.strip().strip("\"'") for key, value in lines}, **environ}


def npm_registry(config: dict[str, str]) -> str:
    """The lines that choose a mirror and log in to it. Tokens for other registries stay here."""
    if "registry" not in config:
        return ""
    login = f"//{urlsplit(config['registry']).netloc}/"
    return "\n".join(
        f"{key}={value}"
        for key, value in config.items()
        if key == "registry" or key.startswith(login)
    )


def pip_config(host: Host) -> dict[str, str]:
    files = (
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        host.home / ".pip/pip.conf",
        host.home / "Library/Application Support/pip/pip.conf",
        host.config_home / "pip/pip.conf",
        host.environ.get("PIP_CONFIG_FILE", ""),
    )
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        with suppress(configparser.Error):
            parser.read_string(text_of(file))
    return {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }


def conda_forge(host: Host) -> str | None:
    with suppress(yaml.YAMLError, AttributeError):
        config = yaml.safe_load(text_of(host.home / ".condarc")) or {}
        parent = (
            (config.get("custom_channels") or {}).get("conda-forge")
            or host.environ.get("CONDA_CHANNEL_ALIAS")
            or config.get("channel_alias")
        )
        return parent and f"{parent.rstrip('/')}/conda-forge"
    return None
