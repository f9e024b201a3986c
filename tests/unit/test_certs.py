import ssl
from contextlib import suppress

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from sandbox import store
from sandbox.config.schema import Config, Image
from sandbox.engine import certs
from sandbox.errors import SandboxError
from sandbox.spec import Dirs, Host

ONE, TWO = trustme.CA(), trustme.CA(key_type=trustme.KeyType.RSA)
PEM, OTHER = ONE.cert_pem.bytes(), TWO.cert_pem.bytes()
DER = ssl.PEM_cert_to_DER_cert(PEM.decode())


def read(tmp_path, content):
    (tmp_path / "ca").write_bytes(content)
    return certs.extra_pem(Config(), {"EXTRA_CA_CERT_PATH": str(tmp_path / "ca")}).encode()


@pytest.mark.parametrize(
    "content",
    [
        PEM,
        DER,
        PEM + PEM,
        PEM.rstrip(),
        b"\xef\xbb\xbf" + PEM.replace(b"\n", b"\r\n"),
        PEM.decode().encode("utf-16"),
        "# Autorité\n".encode() + PEM,
        ONE.private_key_pem.bytes() + PEM,
    ],
    ids=["pem", "der", "twice", "no newline", "bom crlf", "utf-16", "comment", "with its key"],
)
def test_a_certificate_is_read_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == PEM


def test_the_setting_and_the_variable_add_up(tmp_path):
    (tmp_path / "a").write_bytes(PEM)
    (tmp_path / "b").write_bytes(OTHER + PEM)
    config = Config(image=Image(ca_certs=(tmp_path / "a",)))
    found = certs.extra_pem(config, {"EXTRA_CA_CERT_PATH": str(tmp_path / "b")})
    assert found.encode() == PEM + OTHER


def test_nothing_is_trusted_by_default():
    assert certs.extra_pem(Config(), {"EXTRA_CA_CERT_PATH": "", "SSL_CERT_FILE": "/x"}) == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no certificate"),
        (ONE.private_key_pem.bytes(), "holds no certificate"),
        (DER[:-1], "holds no certificate"),
        (OTHER + PEM[:200], "damaged"),
        (PEM[:93] + PEM[158:], "damaged"),
        (b" " * certs.LIMIT + PEM, "larger than 4 MiB"),
    ],
    ids=["empty", "key", "short der", "cut bundle", "lost line", "huge"],
)
def test_a_bad_file_is_refused(tmp_path, content, cause):
    with pytest.raises(SandboxError, match=cause):
        read(tmp_path, content)


def test_a_certificate_that_only_has_the_outline_is_refused_before_a_build():
    hollow = bytes.fromhex("3006 3000 3000 0300")
    with pytest.raises(SandboxError, match="damaged"):
        certs.verify(certs.as_pem(certs.parse(hollow)))


@given(st.binary(max_size=40), st.integers(0, len(DER)), st.integers(0, 8))
def test_whatever_is_accepted_survives_a_round_trip(junk, at, lost):
    with suppress(ValueError):
        found = certs.parse(DER[:at] + junk + DER[at + lost :])
        assert [ssl.PEM_cert_to_DER_cert(certs.as_pem(found))] == found


def test_a_run_derives_an_image_for_the_variable_only_if_the_build_lacked_it(tmp_path):
    ca = tmp_path / "ca"
    ca.write_bytes(DER)
    host = Host(1, 1, "me", tmp_path, Dirs(*[tmp_path] * 3), {"EXTRA_CA_CERT_PATH": str(ca)})
    assert certs.with_variable(host, Config()).image.ca_certs == (ca,)

    store.save(tmp_path / certs.BUILD_RECORD, {"pem": PEM.decode()})
    assert certs.with_variable(host, Config()) == Config()
    assert certs.for_host(host._replace(environ={}), Config()) == PEM.decode()
