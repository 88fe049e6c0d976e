"""The file tools and the command's rules, under each way that Windows can spell a path."""

import os
import subprocess
from pathlib import Path

import pytest
from acp import schema
from cli.headless import bash, headless, read, write

from yoagent import ToolError
from yoagent._support import places
from yoagent.cli._acp._content import prompt_content
from yoagent.cli._acp._editor import Editor
from yoagent.cli._rules import parse_rule, save_rules, saved_rules
from yoagent.cli._sessions import create_session, latest_sessions
from yoagent.toolkits import Workspace

# Each is a function of the root's name, and a file's path from there.
SAME_FILE = {
    "upper case": lambda root, name: name.upper(),
    "backslashes": lambda root, name: ".\\" + name.replace("/", "\\"),
    "drive letter": lambda root, name: f"{root.swapcase()}\\{name}",
    "no drive letter": lambda root, name: f"{root[2:]}/{name}",
}
ALIASES = {
    "drive-relative": lambda root, name: f"{root[:2]}{name}",
    "long prefix": lambda root, name: f"\\\\?\\{root}\\{name}",
    "device prefix": lambda root, name: f"//./{root}/{name}",
    "object prefix": lambda root, name: f"\\??\\{root}\\{name}",
    "trailing dot": lambda root, name: f"{name}.",
    "trailing space": lambda root, name: f"{name} ",
    "dot after a folder": lambda root, name: name.replace("/", "./"),
    "main stream": lambda root, name: f"{name}::$DATA",
    "other stream": lambda root, name: f"{name}:more",
}
ALL = SAME_FILE | ALIASES


def each(spellings):
    return pytest.mark.parametrize("spell", spellings.values(), ids=spellings)


@pytest.fixture
def root(tmp_path):
    for name in ("root/src/a.txt", "root/src/.env", "root/private/b.txt", "root2/c.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"inside {name}")
    return tmp_path / "root"


async def run(root, tool, options=(), **arguments):
    found = next(it for it in Workspace(root, **dict(options)).tools if it.name == tool)
    return (await found.run(arguments)).content[0].text


@each(SAME_FILE)
async def test_an_honest_spelling_works(root, spell):
    assert "inside" in await run(root, "read_file", path=spell(str(root), "src/a.txt"))
    assert await run(root, "list_files", path=spell(str(root), "private")) == "private/b.txt"


@each(ALL)
@pytest.mark.parametrize("name", ["../root2/c.txt", "src/../../root2/new.txt"])
async def test_no_spelling_leaves_the_root(root, spell, name):
    path = spell(str(root), name)
    for tool, more in ("read_file", {}), ("write_file", {"content": "x"}), ("list_files", {}):
        with pytest.raises(ToolError, match="outside|not a valid path"):
            await run(root, tool, path=path, **more)
    assert os.listdir(root.parent / "root2") == ["c.txt"]


@each(ALL)
@pytest.mark.parametrize("name", ["src/.env", "private/b.txt"])
async def test_no_spelling_opens_a_secret(root, spell, name):
    options, path = {"secret_files": ["Private\\*.txt"]}, spell(str(root), name)
    assert Workspace(root, **options).is_secret(path)
    with pytest.raises(ToolError, match="secrets|not a valid path"):
        await run(root, "read_file", options, path=path)


@each(ALL)
async def test_no_spelling_writes_a_hook(root, spell):
    with pytest.raises(ToolError, match="protected|not a valid path"):
        await run(root, "write_file", path=spell(str(root), ".git/hooks/pre-commit"), content="x")


@pytest.mark.parametrize("path", ["NUL", "src/con.txt", "Aux .c", "COM1", "lpt¹", "CONOUT$", "a?"])
async def test_a_device_is_no_file(root, path):
    with pytest.raises(ToolError, match="not a valid path"):
        await run(root, "write_file", path=path, content="x")


async def test_another_drive_is_outside(root):
    with pytest.raises(ToolError, match="outside"):
        await run(root, "read_file", path=f"Q{str(root)[1:]}/src/a.txt")


async def test_a_search_leaves_out_a_credential_store(home):
    for name in (".aws/config", "AppData/Roaming/gcloud/tokens", "notes/a"):
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text("word")
    assert await run(home, "search", pattern="word") == "notes/a:1:word"


async def test_a_glob_may_have_backslashes(root):
    for pattern in ("src\\*.txt", f"{root}\\src\\*.txt"):
        assert await run(root, "list_files", pattern=pattern) == "src/a.txt"


async def test_a_junction_does_not_lead_out(root):
    subprocess.run(["cmd", "/c", "mklink", "/j", root / "out", root.parent / "root2"])
    if not (root / "out/c.txt").exists():
        pytest.skip("junctions cannot be made here")
    assert "c.txt" not in await run(root, "list_files") + await run(root, "search", pattern=".")
    with pytest.raises(ToolError, match="outside"):
        await run(root, "read_file", path="out/c.txt")


@pytest.mark.parametrize("path", [r"\\host.invalid\share\a", "//?/UNC/host.invalid/share/a"])
async def test_another_host_is_not_even_looked_at(root, server, monkeypatch, path):
    def guarded(look):
        def looks(name, *arguments, **options):
            assert "host.invalid" not in str(name)
            return look(name, *arguments, **options)

        return looks

    for name in ("realpath", "isfile", "isdir", "exists"):
        monkeypatch.setattr(os.path, name, guarded(getattr(os.path, name)))
    async with headless(server, root, "--deny", "read(private)") as driver:
        results = await driver.run(read(path), write(path), bash(f"cd '{path}' && cat '{path}'"))
    assert "not a valid path" in results[0] and "network share" in results[1]
    assert "said no" in results[2]


async def test_deny_rules_hold_under_every_spelling(root, server, install):
    install("bash")
    paths = [spell(str(root), "private/b.txt") for spell in ALL.values()]
    paths.append(f"/{str(root)[0].lower()}{root.as_posix()[2:]}/private/b.txt")  # Git Bash's
    calls = [it for path in paths[:-1] for it in (read(path), write(path))]
    calls += [bash(it) for path in paths for it in (f"cat '{path}'", f"echo >'{path}'")]
    rules = "--deny", "read(PRIVATE\\b.txt)", "--deny", f"edit({root}\\private)"
    async with headless(server, root, "--yes", *rules) as driver:
        results = await driver.run(*calls, together=True)
    assert len(results) == len(calls) and all("forbids it" in it for it in results)


async def test_an_allow_rule_covers_only_its_files(root, server):
    async with headless(server, root, "--allow", "edit(src/**)") as driver:
        await driver.run(write("SRC\\new.txt"), write("src\\..\\private\\new.txt"))
    assert driver.asked == ["src\\..\\private\\new.txt"] and (root / "src/new.txt").exists()


async def test_a_rule_about_a_program_holds_under_its_other_names(root, server, install):
    install("bash")
    commands = ["GIT push", "git.exe push", r"'C:\Git\cmd\git.EXE' push", "start git push"]
    hidden = ["cmd //c 'git push'", "PowerShell.exe -c 'git push'", "bash.exe -c 'git push'"]
    async with headless(server, root, "--yes", "--deny", "bash(git push)") as driver:
        results = await driver.run(*map(bash, commands + hidden), together=True)
    assert all("forbids it" in it for it in results[:4]) and driver.asked == hidden


@pytest.mark.parametrize("shell", ["cmd", "powershell"])
async def test_rules_apply_to_a_plain_command_in_any_shell(root, server, install, shell):
    install(shell)
    (root / "show.py").write_text("import sys; print(sys.argv[1:])")
    allowed = r'PYTHON show.py "a b" c\d --e=f'
    denied = ["python.exe show.py PUSH", r"python show.py -Path:PRIVATE\b.txt"]
    asked = ["python show.py 'x & del a & echo '", r"python show.py x\; del a"]  # one, to bash
    rules = "--allow", "bash(python show.py)", "--deny", "bash(python push)"
    async with headless(server, root, *rules, "--deny", "read(private)") as driver:
        results = await driver.run(*map(bash, [allowed, *denied, *asked]), together=True)
    assert r"['a b', 'c\\d', '--e=f']" in results[0]
    assert all("forbids it" in it for it in results[1:3]) and driver.asked == asked


def test_a_new_user_gets_the_usual_folders(home):
    assert places.config_folder() == home / "AppData/Roaming/yoagent"
    assert places.data_folder() == home / "AppData/Local/yoagent/data"


def test_folders_from_an_earlier_release_stay_in_use(home):
    old = home / ".config/yoagent", home / ".local/share/yoagent"
    for folder in (*old, home / "AppData/Local/yoagent"):  # the last holds the local model
        folder.mkdir(parents=True)
    assert (places.config_folder(), places.data_folder()) == old
    assert Workspace(home).is_protected("AppData/Roaming/yoagent/config.toml")


def test_an_xdg_variable_still_decides(home, monkeypatch):
    (home / "AppData/Roaming/yoagent").mkdir(parents=True)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "mine"))
    assert places.config_folder() == home / "mine/yoagent"


@pytest.mark.parametrize("start", ["/{}", "/{}:", "file:///{}:", "file:///{}%3A"])
async def test_a_path_in_another_notation_is_answered_with_the_plain_one(root, start):
    path = f"{start.format(root.drive[0].lower())}{root.as_posix()[2:]}/src/a.txt"
    with pytest.raises(ToolError, match="write it as") as refusal:
        await run(root, "read_file", path=path)
    plain = str(refusal.value).partition("write it as ")[2].removesuffix(".")
    assert "inside" in await run(root, "read_file", path=plain)


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("file:///c%3A/Zo%C3%AB%20A/a%23.py#L1:2", "C:\\Zoë A\\a#.py#L1:2"),
        ("file:///C:/a.py", "C:\\a.py"),
        ("file:///a:b:c", "file:///a:b:c"),
    ],
)
def test_an_editors_link_becomes_a_path(uri, shown):
    link = schema.ResourceContentBlock(type="resource_link", name="a", uri=uri)
    [text] = prompt_content(schema.PromptRequest(session_id="s", prompt=[link]))
    assert text.text == f"[a]({shown})"


def test_an_editor_is_told_of_a_file_as_the_disk_spells_it(root):
    spelt = str(root).swapcase()
    assert Editor(None, None, "s", [Path(spelt)]).name_of("SRC/A.txt") == f"{spelt}\\src\\a.txt"


def test_a_folder_keeps_its_conversations_and_rules_in_any_letter_case(root, monkeypatch):
    create_session("Go", root).close()
    save_rules(root, [parse_rule("edit")])
    monkeypatch.chdir(str(root).swapcase())
    assert [it.title for it in latest_sessions()] == ["Go"]
    assert saved_rules(Path.cwd()) == ["edit"]


async def test_a_glob_ignores_letter_case(root):
    assert await run(root, "list_files", pattern="SRC/*.TXT") == "src/a.txt"
    assert "src/a.txt:1" in await run(root, "search", pattern="inside", include="*.TXT")


async def test_an_edit_of_a_file_that_is_held_open_names_the_cause(root):
    with (root / "src/a.txt").open(), pytest.raises(ToolError, match="have it open"):
        await run(root, "edit_file", path="src/a.txt", old_text="inside", new_text="x")
    assert sorted(os.listdir(root / "src")) == [".env", "a.txt"]


async def test_an_edit_keeps_a_files_own_acl(root):
    import win32security as security

    def acl_of(name):
        found = security.GetFileSecurity(str(root / name), dacl).GetSecurityDescriptorDacl()
        return [found.GetAce(at) for at in range(found.GetAceCount())]

    dacl, file = security.DACL_SECURITY_INFORMATION, str(root / "src/a.txt")
    owner = security.GetFileSecurity(file, security.OWNER_SECURITY_INFORMATION)
    only_owner = (
        f"D:P(A;;FA;;;{security.ConvertSidToStringSid(owner.GetSecurityDescriptorOwner())})"
    )
    descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(only_owner, 1)
    security.SetFileSecurity(file, dacl, descriptor)
    own, usual = acl_of("src/a.txt"), acl_of("private/b.txt")
    for name in ("src/a.txt", "private/b.txt"):
        await run(root, "edit_file", path=name, old_text="inside", new_text="edited")
        assert (root / name).read_text() == f"edited root/{name}"
    assert acl_of("src/a.txt") == own != usual == acl_of("private/b.txt")


async def test_a_file_whose_acl_cannot_be_kept_is_left_alone(root, monkeypatch):
    def refuse(source, target):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("yoagent._support.win32.copy_acl", refuse)
    with pytest.raises(ToolError, match="denied"):
        await run(root, "edit_file", path="src/a.txt", old_text="inside", new_text="x")
    assert sorted(os.listdir(root / "src")) == [".env", "a.txt"]
    assert (root / "src/a.txt").read_text() == "inside root/src/a.txt"


async def test_advice_names_only_what_windows_has(root, server):
    (root / "wide.txt").write_text("a", encoding="utf-16")
    async with headless(server, root) as driver:
        results = await driver.run(read("wide.txt"), write("new.txt"), answers=[None])
    assert "Set-Content" in results[0] and results[1].endswith("again with --yes.")
