"""Reading the certificate authorities that the user asks us to trust."""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from sandbox import store
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.spec import Host
from sandbox.text import printable

VARIABLE = "EXTRA_CA_CERT_PATH"
BUILD_RECORD = "image.json"  # in our state directory
LIMIT = 4 << 20
BLOCK = rb"-----BEGIN (?:X509 )?CERTIFICATE-----([^-]*)(-----END)?"


def extra_pem(config: Config, environ: Mapping[str, str]) -> str:
    """`image.ca_certs` and `EXTRA_CA_CERT_PATH` as PEM. Empty if there are none."""
    paths = config.image.ca_certs + named_in(environ)
    return as_pem(der for path in paths for der in read(path))


def for_host(host: Host, config: Config) -> str:
    """What our own connections trust besides the system's store: the same as the image."""
    return extra_pem(config, host.environ) + built_with(host)


def built_with(host: Host) -> str:
    return str((store.load(host.dirs.state / BUILD_RECORD) or {}).get("pem", ""))


def with_variable(host: Host, config: Config) -> Config:
    """For a run, the variable is one more entry in `image.ca_certs`, unless the build had it."""
    named = named_in(host.environ)
    if not named or extra_pem(Config(), host.environ) == built_with(host):
        return config
    return config._replace(image=config.image._replace(ca_certs=config.image.ca_certs + named))


def named_in(environ: Mapping[str, str]) -> tuple[Path, ...]:
    return (Path(os.path.expanduser(environ[VARIABLE])),) if environ.get(VARIABLE) else ()


def read(path: Path) -> list[bytes]:
    """The certificates in a PEM or DER file, as DER. A private key beside them stays behind."""
    try:
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "it does not exist")
        with path.open("rb") as file:
            data = file.read(LIMIT + 1)
        if len(data) > LIMIT:
            raise ValueError(f"it is larger than {LIMIT >> 20} MiB")
        return parse(data)
    except (OSError, ValueError) as error:
        raise SandboxError(
            f"Cannot use {printable(path)} as a CA certificate: "
            f"{error.strerror if isinstance(error, OSError) else error}.",
            f"Give a PEM or DER certificate in {VARIABLE} or `image.ca_certs`.",
        ) from None


def parse(data: bytes) -> list[bytes]:
    if is_certificate(data):
        return [data]
    # Without its NULs, the UTF-16 that Windows saves reads as ASCII.
    blocks = re.findall(BLOCK, data.replace(b"\0", b""))
    if not blocks:
        raise ValueError("it holds no certificate")
    try:
        found = [binascii.a2b_base64(body) if end else b"" for body, end in blocks]
    except binascii.Error:
        found = [b""]
    if not all(map(is_certificate, found)):
        raise ValueError("a certificate in it is damaged")
    return found


def is_certificate(der: bytes) -> bool:
    """Whether it has a certificate's outline: a body, an algorithm and a signature, in a sequence.

    Importing `ssl` to ask would slow every run. `verify` does that before a build.
    """
    outer = elements(der)
    return [kind for kind, _ in outer] == [0x30] and [
        kind for kind, _ in elements(outer[0][1])
    ] == [0x30, 0x30, 0x03]


def elements(der: bytes) -> list[tuple[int, bytes]]:
    """The type and content of each DER element, or nothing unless one to three fill it exactly."""
    found: list[tuple[int, bytes]] = []
    at = 0
    while at + 2 <= len(der) and len(found) < 3:
        kind, size, at = der[at], der[at + 1], at + 2
        if size > 0x80:
            size, at = int.from_bytes(der[at : at + size - 0x80]), at + size - 0x80
        found.append((kind, der[at : at + size]))
        at += size
    return found if at == len(der) else []


def as_pem(certificates: Iterable[bytes]) -> str:
    lines = []
    for der in dict.fromkeys(certificates):
        body = (binascii.b2a_base64(der[at : at + 48]).decode() for at in range(0, len(der), 48))
        lines += ["-----BEGIN CERTIFICATE-----\n", *body, "-----END CERTIFICATE-----\n"]
    return "".join(lines)


def verify(pem: str) -> None:
    """One certificate that OpenSSL cannot read would spoil an image's whole store."""
    import ssl

    try:
        if pem:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except ssl.SSLError:
        raise SandboxError(
            f"A certificate in {VARIABLE} or `image.ca_certs` is damaged.", "Export it again."
        ) from None
