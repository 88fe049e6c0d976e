"""Files that are torn, damaged, newer, the Rust crate's, or saved by an editor."""

import json

import pytest

from yoagent import ConfigError, Session, SessionError, UserMessage, to_json

HEADER = b'{"type":"session","version":1,"metadata":{"folder":"/src"}}'


def entry(id, parent, text="Hi", **more):
    message = {"role": "user", "content": [{"type": "text", "text": text}], "timestamp": 1}
    saved = {"id": id, "parent_id": parent, "message": message, "timestamp": 1, **more}
    return json.dumps(saved, separators=(",", ":"), ensure_ascii=False).encode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat.jsonl"


async def texts_after_append(path):
    with Session.open(path) as session:
        await session.append([UserMessage("new")])
    with Session.open(path, read_only=True) as session:
        return [message.text for message in session.path_messages()]


async def test_a_file_cut_at_any_byte_loses_only_its_last_line(path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # hundreds of them take seconds
    first, second = HEADER + b"\n" + entry("e1", None, "a"), b"\n" + entry("e2", "e1", "é😀")
    whole = first + second + b"\n"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        kept = ["a"] * (size >= len(first)) + ["é😀"] * (size >= len(first + second))
        assert await texts_after_append(path) == [*kept, "new"]


async def test_a_torn_line_is_reported_and_stays_until_a_write(path, caplog):
    path.write_bytes(torn := entry("e1", None) + b'\n{"id":"e2","pa' + bytes(50))
    Session.open(path).close()
    assert path.read_bytes() == torn and "line 2 was cut short" in caplog.text
    assert await texts_after_append(path) == ["Hi", "new"]


@pytest.mark.parametrize("after", [b"\n", b"\n" + entry("e3", "e1") + b'\n{"torn'])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id":"e2","par', "truncated"),
        (b"[1]", "not a JSON object"),
        (b'{"id":"\xff"}', "(?i:utf-8)"),
        (b"[" * 100_000, "(recursion|Stack overflow)"),
        (b'{"id":"e2"}', "message"),
        (b'{"id":"e2","message":{"role":"user"}}', "`content` is missing"),
        (entry("e1", None), "'e1' is used twice"),
        (entry("e2", "e2"), "no earlier line has the id 'e2'"),
        (b'{"type":"head","id":"e9"}', "'e9'"),
        (b'{"type":"label","id":"e9","label":"x"}', "'e9'"),
        (b'{"type":"session","version":"one"}', "version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_names_its_line_and_leaves_the_file(path, line, cause, after):
    path.write_bytes(data := b"\n".join([HEADER, b"", entry("e1", None), line]) + after)
    for _ in range(2):  # the second try shows that the first let go of the lock
        with pytest.raises(SessionError, match=f"chat.jsonl, line 4.*{cause}") as _kept:
            Session.open(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "data", [b"my notes", b'{"name": 1', b'{"type":"module"}', b"[]", "{}\n".encode("utf-16")]
)
def test_some_other_file_is_not_taken_for_a_torn_session(path, data):
    path.write_bytes(data)
    with pytest.raises(SessionError, match="line 1"):
        Session.open(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize("read", [Session.open, Session.read_metadata])
def test_a_newer_format_is_refused(path, read):
    path.write_bytes(data := b'{"type":"session","version":2,"metadata":7}\nnot JSON')
    with pytest.raises(SessionError, match="format 2.*up to 1. Upgrade"):
        read(path)
    assert path.read_bytes() == data


async def test_unknown_keys_and_kinds_of_line_survive(path):
    later = b'{"id":"e2","parent_id":"e1","message":{"role":"narrator","mood":1}}'
    lines = [HEADER[:-1] + b',"x":1}', entry("e1", None, x=1), b'{"type":"vote","id":3}', later]
    path.write_bytes(data := b"\n".join(lines) + b"\n")
    with Session.open(path) as session:
        await session.append([UserMessage("new")])
        assert to_json(session.path_messages()[1]) == '{"role":"narrator","mood":1}'
    assert path.read_bytes().startswith(data)


async def test_a_file_in_the_rust_crates_form_loads_and_grows(path):
    lines = [entry("e1", None, "a", label="start"), entry("e2", "e1", "b", label="try")]
    path.write_bytes(b"\n".join([*lines, entry("e4", "e1", "c", label="try")]))
    assert await texts_after_append(path) == ["a", "c", "new"]
    with Session.open(path) as session:
        assert session.checkpoints == {"start": "e1", "try": "e4"}
        assert session.branch_tips() == ["e2", "e5"]
        assert session.metadata == Session.read_metadata(path) == {}


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\xef\xbb\xbf\r\n"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r", b" \n\t\n"])
@pytest.mark.parametrize("end", [b"", b"\r\n\r\n", b"\n  "])
async def test_a_file_as_editors_save_it(path, start, newline, end):
    path.write_bytes(start + newline.join([HEADER, entry("e1", None), entry("e2", "e1")]) + end)
    assert await texts_after_append(path) == ["Hi", "Hi", "new"]
    assert Session.read_metadata(path) == {"folder": "/src"}


def test_metadata_is_set_once_and_read_from_the_first_line_alone(path):
    with pytest.raises(ConfigError, match="JSON"):
        Session.open(path, metadata={"model": object()})
    assert not path.exists()
    Session.open(path, metadata={"prompt": "Hi\n"}).close()
    with Session.open(path, metadata={"prompt": "other"}) as session:
        path.write_bytes(path.read_bytes() + b"damage\n")
        assert session.metadata == Session.read_metadata(path) == {"prompt": "Hi\n"}
