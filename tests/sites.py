"""Web sites at the names that tests/namespace.sh provides, and reading a sandbox's log."""

import errno
import json
import ssl
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import trustme
from servers import Web, serving

AUTHORITY = trustme.CA()
# What makes each client trust `ca.pem` in the working directory.
TRUST = "for v in SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO "
TRUST += "NODE_EXTRA_CA_CERTS PIP_CERT; do export $v=$PWD/ca.pem; done\n"
NO_PROXY_VARIABLES = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY NODE_USE_ENV_PROXY\n"


@contextmanager
def site(root=None, *, private=False, aliases=()):
    """HTTP on ports 80 and 8080 and HTTPS on 443, at an address that no other test is using."""
    with ExitStack() as stack:
        for number in range(1, 40):
            name = f"{'mirror' if private else 'site'}{number}.test"
            address = f"{'10.99.0' if private else '192.88.99'}.{number}"
            try:
                plain = stack.enter_context(serving(Web, address, 80, root=root))
                break
            except OSError as error:
                assert error.errno == errno.EADDRINUSE
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        AUTHORITY.issue_cert(name, f"www.{name}", *aliases).configure_cert(tls)
        for port, context in ((443, tls), (8080, None)):
            stack.enter_context(
                serving(Web, address, port, root=root, tls=context)
            ).seen = plain.seen
        yield SimpleNamespace(name=name, address=address, seen=plain.seen)


def log(sandbox, *options):
    return [json.loads(line) for line in sandbox("log", "--json", *options).stdout.splitlines()]


def refusals(sandbox):
    return {(r["host"], r["port"], r["rule"]) for r in log(sandbox, "--refused")}
