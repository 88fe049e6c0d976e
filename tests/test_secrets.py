import pytest

from yoagent import ConfigError, ModelConfig
from yoagent._support.http import normal_origin, origin_of
from yoagent._support.secrets import Redactor, is_secret_variable, may_be_secret


def test_every_variable_that_holds_a_vendors_key_is_named_like_a_secret():
    names = [name for provider in ModelConfig.providers() for name in provider.key_variables]
    assert names and all(map(is_secret_variable, names))


@pytest.mark.parametrize("name", ["SSH_AUTH_SOCK", "XDG_SESSION_ID", "GIT_CONFIG_KEY_0"])
def test_a_variable_that_programs_need_is_redacted_but_not_withheld(name):
    assert may_be_secret(name) and not is_secret_variable(name)


def test_a_secret_across_the_end_is_hidden_whole():
    assert Redactor(["Bot abcdef"]).redact("is abcdef, then", 6) == "is [redacted]"


def test_the_longer_of_two_overlapping_secrets_is_hidden_whole():
    assert Redactor(["abcd", "abcdefgh"]).redact("abcdefgh abcd") == "[redacted] [redacted]"


def test_the_start_of_a_secret_is_hidden_at_the_end_of_a_truncated_text():
    redactor = Redactor(["abcdefgh"])
    assert redactor.redact_truncated("is abcde\n") == "is [redacted]"
    assert redactor.redact_truncated("abcde is not\n") == "abcde is not\n"


@pytest.mark.parametrize(
    "url", ["ftp://me:hunter2@host", "http://me:hunter2?x@host", "host?key=hunter2"]
)
def test_a_bad_address_is_refused_without_its_secret(url):
    with pytest.raises(ConfigError, match="no HTTP address") as raised:
        origin_of(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (" HTTPS://me:pw@Api.Example:443/v1?a=b", "https://api.example"),
        ("http://api.example:080/", "http://api.example"),
        ("http://api.example:443", "http://api.example:443"),
        ("https://[::1]:8443/v1", "https://[::1]:8443"),
        ("https://api.example@other.example", "https://other.example"),
        ("https://api.example:port", "https://api.example:port"),
        ("", ""),
    ],
)
def test_an_origin_has_one_spelling(url, origin):
    assert normal_origin(url) == origin
