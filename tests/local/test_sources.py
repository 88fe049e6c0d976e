"""Finding a model's file, and refusing bad input. No model runs here, and the hub is a fake."""

import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

from yoagent import ConfigError
from yoagent.local import LocalModel, _convert, _default, _hub

REPOS = {
    "acme/many": [
        "README.md",
        "m-BF16.gguf",
        "m-F16.gguf",
        "m-Q4_K_M.gguf",
        "m-Q6_K_L.gguf",
        "m-q6_k.gguf",
        "Q8_0/m-00001-of-00002.gguf",
        "Q8_0/m-00002-of-00002.gguf",
    ],
    "acme/one": ["mmproj-F16.gguf", "only.gguf"],
    "acme/odd": ["a.gguf", "b.gguf"],
    "acme/weights": ["model.safetensors"],
}


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path) -> list[str]:
    downloaded = []

    def list_repo_files(repo):
        if repo not in REPOS:
            raise OSError("404 Client Error.\n\nMore words")
        return REPOS[repo]

    def hf_hub_download(repo, file, revision):
        if file not in list_repo_files(repo):
            raise OSError("Entry Not Found")
        downloaded.append(file)
        return str(tmp_path / file)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return downloaded


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("acme/many", ["m-Q4_K_M.gguf"]),
        ("acme/many:f16", ["m-F16.gguf"]),
        ("acme/many:Q6_K", ["m-q6_k.gguf"]),
        ("acme/many:Q8_0", ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]),
        ("acme/many/m-BF16.gguf", ["m-BF16.gguf"]),
        ("acme/one", ["only.gguf"]),
    ],
)
def test_a_hub_name_picks_its_files(downloads, tmp_path, name, files):
    assert _hub.fetch(name) == tmp_path / files[0]
    assert downloads == files


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("acme/unknown", "acme/unknown from the Hugging Face hub: 404 Client Error. Check"),
        ("acme/many/x.gguf", "acme/many/x.gguf from the Hugging Face hub: Entry Not Found"),
        ("acme/many:Q2_K", "no Q2_K file.*m-BF16.gguf"),
        ("acme/odd", "a.gguf, b.gguf"),
        ("acme/weights", "no GGUF file"),
        ("missing.gguf", "missing.gguf: No such file"),
        ("elsewhere/missing.gguf", "missing.gguf: No such file"),
        ("models/sub/missing.gguf", "missing.gguf: No such file"),
        (Path("acme/many"), "many: No such file"),
        ("models", "Is a directory|Permission denied"),
        ("", "Is a directory|Permission denied"),
        ("models/page", "page is not a GGUF file"),
    ],
)
def test_a_bad_source(downloads, source, message):
    Path("models").mkdir()
    Path("models/page").write_text("<html>")
    with pytest.raises(ConfigError, match=message):
        LocalModel(source)
    assert downloads == []


@pytest.mark.parametrize("option", ["context_window", "threads"])
@pytest.mark.parametrize("value", [0, -1, 2**31, "8"])
def test_a_bad_number(option, value):
    with pytest.raises(ConfigError, match=f"{option} is a positive integer"):
        LocalModel(**{option: value})


def test_without_the_extra_it_imports_and_then_says_what_to_install():
    program = (
        "import sys; sys.modules.update(dict.fromkeys("
        "['xllamacpp', 'gguf', 'numpy', 'huggingface_hub', 'tqdm']));"
        "import yoagent.local; yoagent.local.LocalModel()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    last = done.stderr.splitlines()[-1]
    assert "ConfigError" in last
    assert "pip install" in last
    assert "[local]" in last


def test_webassembly_is_told_what_to_use(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ConfigError, match="ModelConfig.local"):
        patch.setattr(sys, "platform", "emscripten")
        LocalModel()


def test_an_interrupted_conversion_is_not_kept(monkeypatch, tmp_path):
    def interrupted(fetch, target):
        target.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(_convert, "convert", interrupted)
    with pytest.raises(KeyboardInterrupt):
        _default.fetch()
    assert list((tmp_path / "cache/yoagent").iterdir()) == []


def test_overlapping_conversions_do_not_mix(monkeypatch):
    def slow(fetch, target):
        with target.open("w", buffering=1) as file:
            file.write("first half\n")
            monkeypatch.setattr(_convert, "convert", lambda _, other: other.write_text("whole"))
            assert _default.fetch().read_text() == "whole"
            file.write("second half\n")

    monkeypatch.setattr(_convert, "convert", slow)
    assert _default.fetch().read_text() == "first half\nsecond half\n"


def test_the_default_is_converted_once(monkeypatch):
    for text in "first", "second":
        monkeypatch.setattr(_convert, "convert", lambda _, path, text=text: path.write_text(text))
        assert _default.fetch().read_text() == "first"


def test_a_cache_that_cannot_be_written():
    Path("cache").write_text("a file in the way")
    with pytest.raises(ConfigError, match="XDG_CACHE_HOME"):
        LocalModel()
