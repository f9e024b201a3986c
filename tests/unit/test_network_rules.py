import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.config import rules


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("Example.COM.", "example.com"),
        (" example.com:8443\r", "example.com:8443"),
        ("*.Example.com.:443", "*.example.com:443"),
        ("https://example.com/", "example.com"),
        ("HTTP://user:secret@example.com:81", "example.com:81"),
        ("_srv.a-b.example", "_srv.a-b.example"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("10.1.2.3/32", "10.1.2.3"),
        ("10.0.0.0/8:5432", "10.0.0.0/8:5432"),
        ("FD00:0::1", "fd00::1"),
        ("[fd00::1]", "fd00::1"),
        ("[fd00::/8]:22", "[fd00::/8]:22"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
    ],
)
def test_a_rule_has_one_spelling(text, spelling):
    assert rules.normalise(text) == spelling


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("https://example.com/simple/?token=secret", "Write example.com"),
        ("example.com/path", "Write example.com"),
        ("git@example.com:team/repo.git", "Write example.com:22"),
        (".example.com", "Write *.example.com"),
        ("*example.com", "Write *.example.com"),
        ("10.0.0.1/8", "Write 10.0.0.0/8"),
        ("192.168.*.*", "Write 192.168.0.0/16"),
        ("0x7f.1", "Write 127.0.0.1"),
        ("010.0.0.1", "Write 8.0.0.1"),
        *(
            (text, rules.FORMS)
            for text in [
                "",
                "*",
                "a.*.com",
                "a..b",
                "a b",
                "a,b",
                "-a.com",
                "a.com:0",
                "a.com:65536",
                "a.com:http",
                "1.2.3.256",
                "10.0.0.0/33",
                "fe80::1%eth0",
                "faß.de",
                "a\x1b[2J.com",
            ]
        ),
    ],
)
def test_a_wrong_rule_gets_the_right_spelling(text, advice):
    with pytest.raises(ValueError, match="not a network rule") as caught:
        rules.normalise(text)
    assert str(caught.value).endswith(advice)
    assert str(caught.value).isprintable()
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Example.com.", ("example.com", 443)),
        ("http://example.com/a:1", ("example.com", 80)),
        ("ssh://git@example.com/repo", ("example.com", 22)),
        ("[::1]:8", ("::1", 8)),
        ("2130706433:8", ("127.0.0.1", 8)),
        ("10.1.2.3.sandbox:5432", ("10.1.2.3", 5432)),
        ("0177.1", ("127.0.0.1", 443)),
        ("[::ffff:7f00:1]", ("127.0.0.1", 443)),
    ],
)
def test_destinations(text, expected):
    assert rules.destination(text) == expected


@pytest.mark.parametrize(
    ("wide", "narrow", "covers"),
    [
        ("*.a.com", "b.a.com:22", True),
        ("*.a.com", "*.b.a.com", True),
        ("*.a.com", "a.com", False),
        ("a.com:22", "a.com", False),
        ("10.0.0.0/8", "10.1.0.0/16", True),
        ("10.1.0.0/16", "10.0.0.0/8", False),
    ],
)
def test_covering(wide, narrow, covers):
    assert rules.parse(wide).covers(rules.parse(narrow)) is covers


PIECES = [
    "a",
    "B",
    "1",
    "0x",
    "255",
    ".",
    ":",
    "::",
    "*",
    "/",
    "[",
    "]",
    "ffff",
    "http://",
    "@",
    "ü",
]


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=20))
def test_any_text_is_refused_or_has_a_stable_spelling(text):
    try:
        spelling = rules.normalise(text)
    except ValueError as error:
        spelling = str(error).rpartition(". Write ")[2]
        if rules.FORMS.endswith(spelling):
            return
    assert rules.normalise(spelling) == spelling
