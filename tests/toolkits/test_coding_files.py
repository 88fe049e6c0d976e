"""read_file, write_file and edit_file, and the root that holds every file tool."""

import asyncio
import os
import stat
import struct
import time
import tracemalloc
from contextlib import nullcontext

import pytest

from yoagent.cancel import CancellationToken
from yoagent.errors import AbortedError, ConfigError, ToolError
from yoagent.messages import Image
from yoagent.toolkits import coding_tools
from yoagent.toolkits._coding import _buffers
from yoagent.tools import ToolContext

from support.homes import move_home

BOM = b"\xef\xbb\xbf"


def toolkit(root, **options):
    tools = {tool.name: tool for tool in coding_tools(root, **options)}

    async def call(name, cancel=None, **arguments):
        (block,) = (await tools[name].run(arguments, ToolContext(cancel=cancel))).content
        return getattr(block, "text", block)

    return call


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def call(root):
    return toolkit(root)


def numbered(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


def test_names_parameters_and_read_only(root):
    assert [
        (t.name, list(t.parameters["properties"]), t.read_only)
        for t in coding_tools(root, sandbox=False)
    ] == [
        ("bash", ["command", "timeout", "background"], False),
        ("read_file", ["path", "offset", "limit"], True),
        ("write_file", ["path", "content"], False),
        ("edit_file", ["path", "old_text", "new_text", "replace_all", "edits"], False),
        ("list_files", ["path", "pattern", "max_depth"], True),
        ("search", ["pattern", "path", "include", "case_sensitive", "context", "files_only"], True),
        ("job", ["id", "action", "timeout"], False),
    ]


def test_bad_options(root):
    (root / "file").touch()
    for name in ("file", "missing"):
        with pytest.raises(ConfigError, match="existing folder"):
            coding_tools(root / name)
    with pytest.raises(ConfigError, match="bash_timeout"):
        coding_tools(root, bash_timeout=0)


CALLS = {
    "read_file": {},
    "write_file": {"content": "x"},
    "edit_file": {"old_text": "private", "new_text": "x"},
    "list_files": {},
    "search": {"pattern": "private"},
}


@pytest.mark.needs_links
@pytest.mark.parametrize("name", CALLS)
async def test_no_path_leaves_the_root(root, call, name, monkeypatch):
    outside = root.with_name("root-sibling")
    outside.mkdir()
    (outside / "a").write_text("private")
    move_home(monkeypatch, outside)
    (root / "file").symlink_to(outside / "a")
    (root / "folder").symlink_to(outside)
    (root / "dangling").symlink_to(outside / "new")
    (root / "loop").symlink_to("loop")
    through_links = ["file", "folder/a", "folder/new/b", "dangling", "loop/../file", "no/../file"]
    for path in ["../root-sibling/a", str(outside / "a"), "~/a", *through_links]:
        with pytest.raises(ToolError, match="outside the working folder"):
            await call(name, path=path, **CALLS[name])
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"a": "private"}


@pytest.mark.posix("makes a named pipe")
@pytest.mark.parametrize("name", CALLS)
async def test_unusable_paths_are_tool_errors(root, call, name):
    os.mkfifo(root / "fifo")
    (root / "loop").symlink_to("loop")
    (root / "file").touch()
    with pytest.raises(ToolError, match="regular file"):
        await call(name, path="fifo", **CALLS[name])
    for path in ("a\0b", "loop", "x" * 5000, "file/child"):
        with pytest.raises(ToolError):
            await call(name, path=path, **CALLS[name])


async def test_missing_file_and_folder_point_to_list_files(call):
    with pytest.raises(ToolError, match="does not exist. Use list_files"):
        await call("read_file", path="nothing")
    with pytest.raises(ToolError, match="is a folder. Use list_files"):
        await call("read_file", path=".")


@pytest.mark.needs_links
async def test_links_inside_a_linked_root_are_followed(root):
    root.with_name("alias").symlink_to(root)
    (root / "link").symlink_to("real")
    await toolkit(root.with_name("alias"))("write_file", path="link", content="x")
    assert (root / "link").is_symlink()
    assert (root / "real").read_text() == "x"


async def test_read_pages(root, call):
    (root / "a").write_text(numbered(502))
    assert (await call("read_file", path="a")).splitlines()[499:] == [
        "500\tline 500",
        "[Lines 1-500 of 502. Continue with offset=501.]",
    ]
    assert await call("read_file", path="a", offset=501, limit=2) == "501\tline 501\n502\tline 502"
    with pytest.raises(ToolError, match="last line is 502"):
        await call("read_file", path="a", offset=503)
    with pytest.raises(ToolError, match="offset"):
        await call("read_file", path="a", offset=0)


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"", "[The file is empty.]"),
        (BOM + b"a\r\nb\rc\x0cd\n\ne", "1\ta\n2\tb\n3\tc\x0cd\n4\t\n5\te"),
        (b"caf\xe9", "1\tcaf\ufffd"),
    ],
)
async def test_read_text_forms(root, call, data, shown):
    (root / "a").write_bytes(data)
    assert await call("read_file", path="a") == shown


async def test_large_file_needs_a_range_and_a_page_is_bounded(root, call):
    (root / "a").write_text(("x" * 999 + "\n") * 3000)
    with pytest.raises(ToolError, match="over 1 MB.*offset or limit"):
        await call("read_file", path="a")
    assert "[Lines 1-45 of at least " in await call("read_file", path="a", limit=3000)


async def test_long_line_is_cut_and_never_held_in_memory(root, call):
    (root / "a").write_text("x" * 30_000_000 + "\n" + "y" * 2000 + "\n")
    tracemalloc.start()
    try:
        page = await call("read_file", path="a", offset=1)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert page == f"1\t{'x' * 2000} [... line cut at 2000 characters]\n2\t{'y' * 2000}"


@pytest.mark.parametrize("name", ["read_file", "edit_file", "search"])
@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\x7fELF\0", "binary"),
        (b"%PDF-1.7", "binary"),
        ("hi".encode("utf-16"), "UTF-16"),
        ("hi".encode("utf-32"), "UTF-32"),
    ],
)
async def test_other_formats_are_named(root, call, name, data, kind):
    (root / "a").write_bytes(data)
    with pytest.raises(ToolError, match=kind):
        await call(name, path="a", **CALLS[name])


def png(width, height):
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII13x4s4x", 13, b"IHDR", width, height, b"IEND")


def jpeg(width, height):
    frame = struct.pack(">HBHH10x", 17, 8, height, width)
    return b"\xff\xd8\xff\xe0\0\4\xff\xd9\xff\xff\xc2" + frame + b"\xff\xd9"


def webp(chunk, payload):
    return b"RIFF" + struct.pack("<I4s4sI", 12 + len(payload), b"WEBP", chunk, 0) + payload


IMAGES = [
    ("image/png", png),
    ("image/jpeg", jpeg),
    ("image/webp", lambda w, h: webp(b"VP8 ", struct.pack("<6xHH", w, h))),
    ("image/webp", lambda w, h: webp(b"VP8L", struct.pack("<xI", w - 1 | h - 1 << 14))),
    ("image/webp", lambda w, h: webp(b"VP8X", struct.pack("<4xHxHx", w - 1, h - 1))),
]


@pytest.mark.parametrize(("mime_type", "image"), IMAGES)
async def test_f7_images_are_checked_by_their_bytes(root, call, mime_type, image):
    (root / "a.txt").write_bytes(image(8000, 8000))
    assert await call("read_file", path="a.txt") == Image(image(8000, 8000), mime_type)
    for data, problem in [
        (image(8001, 2), "8001x2 pixels"),
        (image(2, 8001), "2x8001 pixels"),
        (image(2, 2)[:14], "cut short"),
        (image(2, 2)[:-5], "cut short"),
        (image(2, 2).ljust(3_750_001), "over 3.75 MB"),
    ]:
        (root / "a.txt").write_bytes(data)
        with pytest.raises(ToolError, match=problem):
            await call("read_file", path="a.txt")


async def test_f7_text_named_as_png_is_read_as_text(root, call):
    (root / "a.png").write_text("Not Found")
    assert await call("read_file", path="a.png") == "1\tNot Found"


@pytest.mark.posix("checks POSIX file modes")
async def test_write_makes_parents_follows_the_umask_and_keeps_modes(root, call):
    file = root / "a/b/c"
    previous = os.umask(0o027)
    try:
        await call("write_file", path="a/b/c", content="é\r\n")
        assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"\xc3\xa9\r\n", 0o640)
        file.chmod(0o775)
        await call("write_file", path="a/b/c", content="one")
        await call("edit_file", path="a/b/c", old_text="one", new_text="two")
        assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("two", 0o775)
    finally:
        os.umask(previous)


@pytest.mark.parametrize("name", ["write_file", "edit_file"])
async def test_a_failed_or_aborted_write_changes_nothing(root, call, name, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (root / "a").write_text("private")
    await call("read_file", path="a")
    cancel = CancellationToken()
    cancel.cancel()
    with pytest.raises(AbortedError):
        await call(name, cancel, path="a", **CALLS[name])
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ToolError, match="No space left"):
        await call(name, path="a", **CALLS[name])
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to any real file
    with pytest.raises(ToolError, match="read-only"):
        await call(name, path="a", **CALLS[name])
    assert {path.name: path.read_text() for path in root.iterdir()} == {"a": "private"}


async def test_write_is_refused_until_every_line_was_read(root, call):
    (root / "a").write_text(numbered(1200))
    for offset in (1001, 1, 501):
        await call("read_file", path="a", offset=offset)
        if offset != 501:
            with pytest.raises(ToolError, match="only part"):
                await call("write_file", path="./a", content="x")
    await call("read_file", path="a", limit=1)
    await call("write_file", path="a", content="x")
    assert (root / "a").read_text() == "x"


async def test_a_cut_line_or_an_older_version_does_not_count_as_read(root, call):
    (root / "a").write_text("one\ntwo\n")
    await call("read_file", path="a")
    for content, limit in [("three\nfour\n", 1), ("x" * 2001, None)]:
        (root / "a").write_text(content)
        await call("read_file", path="a", limit=limit)
        with pytest.raises(ToolError, match="only part"):
            await call("write_file", path="a", content="x")
    (root / "a").unlink()
    await call("write_file", path="a", content="x")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (BOM + b"a\r\nb\r\nc\nd\r", "a\nb", "A\nB", BOM + b"A\r\nB\r\nc\nd\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nB\nC\nD", b"A\r\nB\nC\r\nD\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "new\na\nb\nc\n", b"new\r\na\r\nb\nc\r\n"),
        (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nx\r\nb", b"a\r\nx\r\nb\r\n"),
        (b"\xe9\xff\r\n\xc3\xa9\r\n\x80", "é", "è\\1", b"\xe9\xff\r\n\xc3\xa8\\1\r\n\x80"),
    ],
)
async def test_f5_edit_keeps_every_other_byte(root, call, before, old, new, after):
    (root / "a").write_bytes(before)
    await call("edit_file", path="a", old_text=old, new_text=new)
    assert (root / "a").read_bytes() == after


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("", "old_text is empty"),
        ("new", "are the same"),
        ("return total", "2 times in a, first at lines 2 and 4"),
        ("zz", "2 times"),
        ("def g():\n    return total", "at line 3:\ndef g\\(\\):\n\treturn total$"),
        ("caf\ufffd", "not UTF-8"),
        ("nothing alike", "Read the file"),
    ],
)
async def test_a_refused_edit_says_how_to_fix_it(root, call, old, advice):
    data = b"def f():\n\treturn total\ndef g():\n\treturn total\nzzz caf\xe9\n"
    (root / "a").write_bytes(data)
    with pytest.raises(ToolError, match=advice):
        await call("edit_file", path="a", old_text=old, new_text="new")
    assert (root / "a").read_bytes() == data


async def test_edit_refuses_a_huge_file(root, call):
    (root / "a").write_bytes(b"private".ljust(16 * 1024 * 1024 + 1))
    with pytest.raises(ToolError, match="over 16 MB"):
        await call("edit_file", path="a", **CALLS["edit_file"])


@pytest.mark.needs_links
async def test_f6_parallel_edits_land_across_toolkits_and_links(root, monkeypatch):
    write = _buffers.write_atomically
    monkeypatch.setattr(_buffers, "write_atomically", lambda *a: (time.sleep(0.05), write(*a)))
    (root / "a").write_text("one two")
    (root / "link").symlink_to("a")
    await asyncio.gather(
        toolkit(root)("edit_file", path="a", old_text="one", new_text="1"),
        toolkit(root)("edit_file", path="link", old_text="two", new_text="2"),
    )
    assert (root / "a").read_text() == "1 2"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\n", b"a\r\nc\r\n"),
        (BOM + b"a\nb\n", BOM + b"a\nc\n"),
        (b"a\rb\r", b"a\rc\r"),
        (b"caf\xe9\n", "not UTF-8"),
        (b"a\r\nb\n", "mixed line endings"),
    ],
)
async def test_a_write_keeps_the_files_form_or_is_refused(root, call, before, after):
    (root / "a").write_bytes(before)
    await call("read_file", path="a")
    with pytest.raises(ToolError, match=after) if isinstance(after, str) else nullcontext():
        await call("write_file", path="a", content="a\nc\n")
    assert (root / "a").read_bytes() == (before if isinstance(after, str) else after)


@pytest.mark.parametrize(
    ("text", "encoding"), [("café", "latin-1"), ("ВСЁ", "cp1251"), ("这是一个", "gbk")]
)
async def test_an_edit_puts_no_utf8_into_another_encoding(root, call, text, encoding):
    (root / "a").write_bytes(f"{text} tea".encode(encoding))
    with pytest.raises(ToolError, match="must be ASCII"):
        await call("edit_file", path="a", old_text="tea", new_text="thé")


async def test_several_edits_are_made_together_or_not_at_all(root, call):
    (root / "a").write_bytes(b"x = 1\r\ny = x\r\nz = x\r\n")
    rename = {"old_text": "x", "new_text": "n", "replace_all": True}
    with pytest.raises(ToolError, match="Edit 2 failed, so none"):
        await call("edit_file", path="a", edits=[rename, {"old_text": "x", "new_text": "y"}])
    edits = [rename, {"old_text": "n = 1", "new_text": "# One\nn = 1"}]
    assert await call("edit_file", path="a", edits=edits) == "Edited a in 4 places."
    assert (root / "a").read_bytes() == b"# One\r\nn = 1\r\ny = n\r\nz = n\r\n"
    with pytest.raises(ToolError, match="Give both"):
        await call("edit_file", path="a", old_text="n")


@pytest.mark.needs_links
@pytest.mark.parametrize(
    "path", [".env", "a/.env.local", ".ssh/config", "tls.key", "link", "x/own"]
)
async def test_a_secret_file_stays_closed_unless_the_caller_allows_it(root, monkeypatch, path):
    move_home(monkeypatch, root)
    (root / "link").symlink_to(".env")
    (root / path).parent.mkdir(exist_ok=True)
    (root / path).write_text("private")
    (root / ".env.example").write_text("public")
    call, allowed = (toolkit(root, secret_files=["x/"], read_secrets=it) for it in (False, True))
    for name in ("read_file", "edit_file", "write_file", "search"):
        with pytest.raises(ToolError, match="may hold secrets"):
            await call(name, path=path, **CALLS[name])
    assert await allowed("search", pattern="p") == ".env.example:1:public"
    assert await allowed("read_file", path=path) == "1\tprivate"


async def test_the_file_tools_are_no_way_round_the_sandbox(root, call):
    for path in (".git/hooks/pre-commit", "sub/.git/config", ".yoagent/config.toml", ".envrc"):
        with pytest.raises(ToolError, match="protected"):
            await call("write_file", path=path, content="x")
        await toolkit(root, sandbox=False)("write_file", path=path, content="x")
        (root / path).unlink()


async def test_more_folders(root, tmp_path):
    (other := tmp_path / "other").mkdir()
    call = toolkit(root, folders=[other])
    await call("write_file", path="../other/a", content="needle")
    assert (
        await call("search", pattern="needle", path=str(other)) == f"{other.as_posix()}/a:1:needle"
    )
