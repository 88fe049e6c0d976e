"""Where things are kept: our own files, credentials, build caches, and a repository's parts."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from yoagent._support import platforms

PROJECT_FOLDER = ".yoagent"

# Paths are from the home folder. `.config`, `.cache` and `.local/share` follow their XDG variables.
_CREDENTIAL_STORES = """
    .ssh .gnupg .aws .azure .kube .oci .docker/config.json .netrc .git-credentials .pgpass .my.cnf
    .pypirc .vault-token .password-store .s3cfg .boto .terraform.d/credentials.tfrc.json .env
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .mozilla .pki
    .claude .claude.json .codex .gemini .bash_history .zsh_history .cache/huggingface/token
    .cache/huggingface/stored_tokens .config/gcloud .config/gh .config/glab-cli .config/hub
    .config/git/credentials .config/op .config/rclone .config/doctl .config/sops .config/anthropic
    .config/containers/auth.json .config/pypoetry/auth.toml .config/github-copilot .config/chromium
    .config/google-chrome .local/share/keyrings .local/share/kwalletd .local/share/python_keyring
"""
_WINDOWS_CREDENTIAL_STORES = {
    "APPDATA": "gcloud,GitHub CLI,gnupg,rclone,postgresql,pypoetry/auth.toml,Mozilla,"
    "Microsoft/Credentials,Microsoft/Protect,Microsoft/Windows/PowerShell/PSReadLine",
    "LOCALAPPDATA": "Microsoft/Credentials,Microsoft/Edge/User Data,Google/Chrome/User Data",
}
_BUILD_CACHES = {
    "bun": ".bun/install/cache",
    "cargo": ".cargo/registry .cargo/git",
    "ccache": ".cache/ccache",
    "composer": ".cache/composer",
    "deno": ".cache/deno",
    "dotnet": ".nuget/packages",
    "go": ".cache/go-build go/pkg",
    "java": ".m2/repository .gradle/caches .gradle/daemon .gradle/native .gradle/wrapper",
    "npm": ".npm .cache/node-gyp",
    "pnpm": ".cache/pnpm .local/share/pnpm/store",
    "poetry": ".cache/pypoetry",
    "python3": ".cache/pip",
    "uv": ".cache/uv",
    "yarn": ".cache/yarn .yarn/berry",
}
_RUN_FROM_HOME = """
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .gitconfig .config/git .config/fish
    .config/systemd .config/autostart .local/bin
"""
_RUN_FROM_PROJECT = f"""
    {PROJECT_FOLDER} .mcp.json .envrc .husky .githooks .pre-commit-config.yaml .vscode/tasks.json
"""
_RUN_BY_GIT = ("hooks", "config", "config.worktree", "commondir")
# Through each of these, a process could have another one started outside any sandbox.
_SERVICES = "/run/user /run/dbus /run/docker.sock /run/containerd /run/podman /run/systemd/private"
_XDG = {".config": "XDG_CONFIG_HOME", ".cache": "XDG_CACHE_HOME", ".local/share": "XDG_DATA_HOME"}


def config_folder() -> Path:
    """The user's settings for the command."""
    return _first_existing(_config_folders())


def data_folder() -> Path:
    """What the command stores: sessions, trust, login tokens."""
    return _first_existing(_data_folders())


def own_folders() -> list[Path]:
    """Every folder that is, or could become, the `config_folder` or the `data_folder`."""
    return [*_config_folders(), *_data_folders()]


def credential_stores() -> list[Path]:
    """The usual places for a user's keys and tokens, and our own two folders."""
    names = _CREDENTIAL_STORES.split()
    # These two also name the registry, so they are left open while they hold no token.
    for name in (".npmrc", ".yarnrc.yml"):
        if re.search(r"_auth|_password|npmAuth|://.*:.*@", _text_of(platforms.home() / name)):
            names.append(name)
    stores = [place for name in names for place in (_in_home(name), platforms.home() / name)]
    for variable, listed in _WINDOWS_CREDENTIAL_STORES.items():
        stores += [it for name in listed.split(",") for it in _in_app_data(variable, name)]
    return list(dict.fromkeys([*stores, *own_folders()]))


def build_caches() -> list[Path]:
    """The download and build caches of the tools that are installed."""
    installed = [names for program, names in _BUILD_CACHES.items() if shutil.which(program)]
    return [_in_home(name) for names in installed for name in names.split()]


def run_later(folders: Sequence[Path]) -> list[Path]:
    """The paths whose content git, a shell, an editor or we would run. Some may not exist."""
    paths = [_in_home(name) for name in _RUN_FROM_HOME.split()]
    for folder in folders:
        paths += [folder / name for name in _RUN_FROM_PROJECT.split()]
        if not (folder / ".git").is_dir():
            paths.append(folder / ".git")  # a file that names the real one
        for git in git_folders(folder):
            paths += [it / name for it in _with_submodules(git) for name in _RUN_BY_GIT]
            paths += [it for name in _RUN_BY_GIT for it in git.glob(f"worktrees/*/{name}")]
            hooks = re.findall(r'(?im)^\s*hookspath\s*=\s*"?([^"\n]+)', _text_of(git / "config"))
            paths += [folder / os.path.expanduser(name.strip()) for name in hooks]
    return list(dict.fromkeys(paths))


def repository_root(folder: Path) -> Path | None:
    """The nearest folder, from `folder` up, that has a `.git`."""
    return next((it for it in (folder, *folder.parents) if os.path.exists(it / ".git")), None)


def git_folders(folder: Path) -> list[Path]:
    """Where git keeps the repository that `folder` is in. A linked worktree has two such places."""
    if (root := repository_root(folder)) is None:
        return []
    marker = root / ".git"
    if marker.is_dir():
        return [] if marker.is_symlink() else [marker]
    named = Path(os.path.realpath(root / _text_of(marker).removeprefix("gitdir:").strip()))
    # A downloaded project could name any folder, so the place must be one that git would choose.
    if os.path.realpath(named / _text_of(named / "gitdir").strip()) == os.path.realpath(marker):
        return [named, named.parent.parent] if named.parent.name == "worktrees" else []
    is_submodule = any(named.is_relative_to(it / ".git/modules") for it in root.parents)
    return [named] if is_submodule else []


def service_sockets() -> list[Path]:
    """The sockets of the desktop, the container engine, the terminal multiplexer and ssh-agent."""
    chosen = [os.environ.get(name, "").partition(",")[0] for name in ("SSH_AUTH_SOCK", "TMUX")]
    return [Path(name) for name in (*_SERVICES.split(), "/tmp/.X11-unix", *chosen) if name]


def listening_sockets() -> list[Path]:
    """Every Unix socket with a path that is open on this machine."""
    names = re.findall(r"(?m) (/.*)$", _text_of(Path("/proc/net/unix"), limit=2**24))
    return [Path(name) for name in set(names) if os.path.exists(name) and Path(name).is_socket()]


def _with_submodules(git: Path) -> Iterator[Path]:
    yield git
    for folder, children, files in os.walk(git / "modules"):
        if "HEAD" in files:
            children[:] = {"modules"}.intersection(children)
            yield Path(folder)


def _config_folders() -> list[Path]:
    return _candidates(".config/yoagent", _in_app_data("APPDATA", "yoagent"))


def _data_folders() -> list[Path]:
    return _candidates(".local/share/yoagent", _in_app_data("LOCALAPPDATA", "yoagent/data"))


def _candidates(name: str, on_windows: list[Path]) -> list[Path]:
    """The places where one of our folders may be, the preferred one first.

    An XDG variable decides on any system. Without one, Windows' usual folder comes first.
    """
    is_chosen = os.path.isabs(os.environ.get(_XDG[name.rpartition("/")[0]], ""))
    return [_in_home(name)] if is_chosen else [*on_windows, _in_home(name)]


def _first_existing(candidates: list[Path]) -> Path:
    """The first that exists, so that files from an earlier release stay in use where they are."""
    return next(filter(os.path.isdir, candidates), candidates[0])


def _in_app_data(variable: str, name: str) -> list[Path]:
    """On Windows, `name` in the folder that `variable` gives. Elsewhere, an empty list."""
    folder = Path(os.environ.get(variable, ""))
    return [folder / name] if platforms.is_windows() and folder.is_absolute() else []


def _in_home(name: str) -> Path:
    for default, variable in _XDG.items():
        chosen = Path(os.environ.get(variable, ""))  # a relative one would lie in the project
        if name.startswith(f"{default}/") and chosen.is_absolute():
            return chosen / name.removeprefix(f"{default}/")
    return platforms.home() / name


def _text_of(file: Path, limit: int = 2**16) -> str:
    """The start of a regular file, or nothing."""
    if os.path.isfile(file):
        with suppress(OSError), file.open("rb") as stream:
            return os.fsdecode(stream.read(limit))
    return ""
