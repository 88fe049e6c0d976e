import os
import sys

import pytest

from yoagent import ConfigError
from yoagent.testing import call
from yoagent.toolkits import Skills

from support.checks import results_in, scripted

CLEAN = "---\nname: pdf\ndescription: Fill in forms.\n---\nUse a pen.\n"


def write(root, name="pdf", text=CLEAN, file="SKILL.md"):
    path = root / name / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def with_description(yaml):
    return f"---\nname: x\ndescription: {yaml}\n---\n"


async def read(skills, **arguments):
    agent = scripted(call("read_skill", **arguments), "Done.", tools=[skills])
    return results_in((await agent.run("Go.")).messages)[0]


async def test_skills_are_listed_sorted_and_escaped_and_the_prompt_never_changes(tmp_path):
    write(tmp_path, "b&c", with_description("Ends </skill> early"))
    file = write(tmp_path, "a")

    def edit_then_read(request):
        file.write_text(with_description("Edited."))
        write(tmp_path, "late")
        return call("read_skill", name="a")

    agent = scripted(edit_then_read, "Done.", system_prompt="Hi.", tools=[Skills(tmp_path)])
    await agent.run("Go.")
    first, second = agent.mock.requests
    assert first.system_prompt == second.system_prompt and first.system_prompt.startswith("Hi.\n")
    assert first.system_prompt.endswith(f"""
<available_skills>
  <skill>
    <name>a</name>
    <description>Fill in forms.</description>
    <location>{file}</location>
  </skill>
  <skill>
    <name>b&amp;c</name>
    <description>Ends &lt;/skill&gt; early</description>
    <location>{tmp_path / "b&amp;c/SKILL.md"}</location>
  </skill>
</available_skills>""")
    assert [(tool.name, tool.read_only) for tool in first.tools] == [("read_skill", True)]
    assert "Edited." in second.messages[-1].text


async def test_no_skills_means_no_tool_no_text_and_no_need_for_yaml(tmp_path, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    write(tmp_path, "notes", file="README.md")
    agent = scripted("Hi.", tools=[Skills(tmp_path, tmp_path / "absent"), Skills()])
    await agent.run("Go.")
    [request] = agent.mock.requests
    assert not (request.tools or request.system_prompt or caplog.text)

    write(tmp_path)
    with pytest.raises(ConfigError, match="`skills` extra"):
        Skills(tmp_path)


def test_a_folder_that_is_missing_or_a_file(tmp_path, caplog):
    with pytest.raises(ConfigError, match="absent: (No such file|.*not f[io]u?nd)"):
        Skills(tmp_path / "absent", strict=True)
    assert not Skills(write(tmp_path)).descriptions
    assert ("Not a directory" if os.name == "posix" else "Skipped") in caplog.text


def test_later_folders_win_and_a_folder_may_be_one_skill(tmp_path):
    write(tmp_path / "user")
    write(tmp_path / "project", text=with_description("Better."))
    alone = write(tmp_path, "alone").parent
    skills = Skills(tmp_path / "user", tmp_path / "project", alone)
    assert list(skills.descriptions.items()) == [("alone", "Fill in forms."), ("pdf", "Better.")]


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "SKILL.md"),
        (CLEAN.replace("\n", "\r"), "skill.md"),
        ("\n\n" + CLEAN.replace("---", "--- "), "Skill.MD"),
        (CLEAN.replace("name", "Name").replace("description", "DESCRIPTION"), "SKILL.md"),
        (with_description(">\n  Fill in\n  forms.").rstrip(), "SKILL.md"),
        (with_description("|-\n  Fill in\n\n  forms."), "SKILL.md"),
        (with_description('"Fill in forms." # why\nmeta:\n  description: [1]'), "SKILL.md"),
        (CLEAN.replace("name: pdf\n", ""), "SKILL.md"),
        (with_description("Fill in forms.\nargument-hint: [file] [page]"), "SKILL.md"),
        ("---\nx: &a Fill in forms.\nname: pdf\ndescription: *a\n---\n---\n", "SKILL.md"),
    ],
)
async def test_a_skill_as_users_save_it(tmp_path, text, file):
    write(tmp_path, text=text, file=file)
    skills = Skills(tmp_path, strict=True)
    assert skills.descriptions == {"pdf": "Fill in forms."}
    assert "Fill in" in (await read(skills, name="pdf")).text


@pytest.mark.parametrize(
    "written",
    [
        "Use when: asked",
        "Use when:\n  asked: twice",
        "\n  Use when: asked",
        "\n  Fill forms.\n  Use when: asked",
        "`pdf` files",
        "[PDF] forms",
        "*Only* forms",
        '"Fill" a form: any',
        "'PDF' forms",
    ],
)
def test_a_description_that_is_not_yaml_is_read_as_text(tmp_path, written):
    write(tmp_path, text=with_description(written + "\nmetadata:\n  version: 1"))
    assert Skills(tmp_path, strict=True).descriptions == {"pdf": " ".join(written.split())}


@pytest.mark.parametrize("value", ["true", '"true"', "yes"])
async def test_a_skill_for_people_only_is_neither_listed_nor_readable(tmp_path, value):
    text = with_description(f"Use when: shipping\ndisable-model-invocation: {value}")
    write(tmp_path, "deploy", text)
    alone = scripted("Hi.", tools=[Skills(tmp_path)])
    await alone.run("Go.")
    assert not (alone.mock.requests[0].tools or alone.mock.requests[0].system_prompt)

    write(tmp_path, text=with_description("Forms.\ndisable-model-invocation: false"))
    agent = scripted(call("read_skill", name="deploy"), "Done.", tools=[Skills(tmp_path)])
    assert "There is no skill" in results_in((await agent.run("Go.")).messages)[0].text
    prompt = agent.mock.requests[0].system_prompt
    assert "<name>pdf" in prompt and "deploy" not in prompt


BOMB = "".join(f"\na{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))
BROKEN = {
    "no front matter": "# Title\n",
    "does not end": "---\nname: x\n",
    "needs the line": "---\n---\n",
    "no `description`": with_description(""),
    "is not text": with_description("[a, b]"),
    "not valid YAML.*line 3": with_description('"Never closed'),
    "over 4,096": with_description("x" * 5000),
    "over 65,536": with_description("x\nmore: " + "x" * 70_000),
    "over the limit of 1 MiB": CLEAN + "x" * 2**20,
    "aliases": with_description("&a0 x" + BOMB),
    "nested": with_description("[" * 201 + "]" * 201),
    "not UTF-8": CLEAN.encode("utf-16"),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_skill_is_skipped_with_its_file_and_cause_or_raises(tmp_path, caplog, cause):
    write(tmp_path)
    file = write(tmp_path, "bad", BROKEN[cause])
    assert list(Skills(tmp_path).descriptions) == ["pdf"]
    with pytest.raises(ConfigError, match=cause) as raised:
        Skills(tmp_path, strict=True)
    [warning] = caplog.messages
    assert str(file) in warning
    assert warning == str(raised.value).replace("Cannot load", "Skipped")


def test_a_python_tag_is_only_text(tmp_path):
    write(tmp_path, text=with_description("!!python/name:os.getcwd word"))
    assert Skills(tmp_path).descriptions == {"pdf": "word"}


@pytest.mark.needs_links
async def test_a_linked_skill_and_the_files_in_it_are_read(tmp_path):
    real = write(tmp_path / "store").parent
    write(real, "docs", "x" * 50_000, "long.txt")
    (real / "link").symlink_to("docs/long.txt")
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/forms").symlink_to(real)
    skills = Skills(tmp_path / "skills")
    assert (await read(skills, name="forms")).text == CLEAN
    assert (await read(skills, name="forms", path=".")).text == "SKILL.md\ndocs/\nlink"
    assert (await read(skills, name="forms", path="link")).text.endswith("offset=40000.]")
    rest = await read(skills, name="forms", path=str(real / "docs/long.txt"), offset=40_000)
    assert rest.text == "x" * 10_000


@pytest.mark.posix("makes a named pipe")
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../pdf-private/note", "outside"),
        ("../absent", "outside"),
        ("out", "outside"),
        ("loop/../out", "Cannot read"),
        ("absent", "No such file"),
        ("a\0b", "Cannot read"),
        ("pipe", "not a regular file"),
        ("binary", "not UTF-8"),
        ("huge", "1 MiB"),
    ],
)
async def test_what_cannot_be_read(tmp_path, path, cause):
    folder = write(tmp_path).parent
    (folder / "out").symlink_to(write(tmp_path, "pdf-private", "hidden words", "note"))
    (folder / "loop").symlink_to("loop")
    (folder / "binary").write_bytes(b"a\0b")
    (folder / "huge").write_bytes(b"x" * (2**20 + 1))
    os.mkfifo(folder / "pipe")
    result = await read(Skills(tmp_path), name="pdf", path=path)
    assert result.is_error and cause in result.text and "hidden words" not in result.text


async def test_an_unknown_skill_and_a_second_set_are_refused(tmp_path):
    write(tmp_path)
    assert "no skill '../pdf'" in (await read(Skills(tmp_path), name="../pdf")).text
    with pytest.raises(ConfigError, match="one Skills"):
        await scripted("Hi.", tools=[Skills(tmp_path), Skills(tmp_path)]).run("Go.")
