"""Text that users attach or pipe is decoded strictly, or refused with the cause."""

import sys
import zipfile

import pytest

from yoagent import Agent, ConfigError, File, UserMessage
from yoagent.cli._attachments import attachments
from yoagent.cli._one_shot import read_prompt

from support.wire import claude, request_for

TEXT = "menu\ncafé"


@pytest.fixture(params=["from_path", "mention", "stdin"])
def read(request, tmp_path, monkeypatch):
    def read(data, name="a.txt"):
        (path := tmp_path / name).write_bytes(data)
        if request.param == "stdin":
            with path.open() as stdin:
                monkeypatch.setattr(sys, "stdin", stdin)
                return read_prompt(["-"])
        file = File.from_path(path) if request.param == "from_path" else attachments(f"@{path}")[0]
        assert file.mime_type.startswith("text/")
        return file.data.decode()

    return read


@pytest.mark.parametrize("name", ["a.txt", "a.rs", "a.sql", "a.rb", "a.ts", "a.svg", "Makefile"])
def test_utf8_is_text_whatever_its_name(read, name):
    assert read(TEXT.encode(), name) == read(TEXT.encode("utf-8-sig"), name) == TEXT


@pytest.mark.parametrize("name", ["a.csv", "a.sql", "notes"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("cp1252"), "line 2 has the byte 0xE9"),
        (TEXT.encode("utf-16"), "line 1 has the byte 0xFF"),
        ("menu".encode("utf-16-le"), "it holds NUL bytes"),
    ],
)
def test_another_encoding_is_refused_with_the_cause(read, name, data, cause):
    with pytest.raises(ConfigError, match=f"is not UTF-8 text: {cause}"):
        read(data, name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_caller_may_name_the_encoding(tmp_path, encoding):
    (path := tmp_path / "a.sql").write_bytes(TEXT.encode(encoding))
    assert File.from_path(path, encoding=encoding) == File(TEXT.encode(), "text/plain", "a.sql")
    with pytest.raises(ConfigError, match="'klingon' is not a text encoding"):
        File.from_path(path, encoding="klingon")


def test_a_binary_file_keeps_its_bytes(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a", "b")
    assert File.from_path(path) == File(path.read_bytes(), "application/zip", "a.zip")


async def test_bytes_that_are_not_utf8_are_never_sent_garbled():
    message = UserMessage(["Read", File(TEXT.encode("cp1252"), "text/plain", "a.txt")])
    with pytest.raises(ConfigError, match="a.txt is not UTF-8"):
        await Agent(claude(), api_key="k").run(message)
    stored = str(await request_for(claude(), [message]))
    assert "not UTF-8" in stored and "caf" not in stored
