import os
from pathlib import Path

import pytest

from hermes_tui.safety.paths import RUNS_LATER, PathPolicy, is_within
from hermes_tui.util import paths

PRIVATE = """.my.cnf .bash_history .bashrc .config/rclone/rclone.conf .config/unheard-of/login .mozilla/logins.json
    .local/share/fish/fish_history .cache/thumbnails/a.png .cargo/credentials.toml .m2/settings.xml
    .gradle/gradle.properties .local/share/uv/credentials/credentials.toml .config/git/credentials""".split()  # noqa: SIM905
READABLE = """.gitconfig .config/git/ignore .nvm/nvm.sh .pyenv/shims/python .rustup/settings.toml .cargo/bin/cargo
    .local/bin/uv .local/share/uv/python/cpython/bin/python .m2/repository/a.jar notes/.hidden code/a.py""".split()  # noqa: SIM905


@pytest.fixture
def user():
    return Path.home().resolve()


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x\n")


def split(places, root, names):
    """Return the names that are private, having checked that the file tools and the sandbox agree."""
    hidden = [name for name in names if any(is_within(root / name, each) for each in places.hidden_paths())]
    assert hidden == [name for name in names if places.is_key(root / name)]
    return hidden


def test_dot_files_are_private_unless_harmless_or_needed(home, folder, user):
    put(user, *PRIVATE, *READABLE)
    places = PathPolicy(home, folder)
    assert split(places, user, PRIVATE + READABLE) == PRIVATE
    assert places.is_key(user / ".Not-There-Yet") and not places.is_key(home.path / "skills/a/SKILL.md")
    assert places.holds_keys(user / ".local") and not places.holds_keys(user / ".nvm")


def test_an_unknown_toolchain_on_path_is_readable_without_its_login(home, folder, user, monkeypatch):
    names = [".fly/config.yml", ".fly/bin/fly", ".fly/lib/a.so", ".local/share/x/1/bin/x", ".local/share/x/login"]
    put(user, *names, ".local/bin/other")
    (user / ".local/bin/x").symlink_to(user / names[3])
    monkeypatch.setenv("PATH", f"{user}/.fly/bin:{user}/.local/bin:{user}:{user}/.local:{os.defpath}")
    assert split(PathPolicy(home, folder), user, names) == [names[0], names[4]]


def test_the_files_that_git_config_names_are_readable(home, folder, user):
    put(user, ".work/git", ".work/token", ".ignores")
    (user / ".gitconfig").write_text('[includeIf "gitdir:~/w/"]\n\tpath = .work/git\n[core]\nexcludesFile=~/.ignores\n')
    assert split(PathPolicy(home, folder), user, [".work/git", ".work/token", ".ignores"]) == [".work/token"]


def test_a_project_among_the_dot_files_is_open_but_its_neighbours_are_not(home, user):
    names = [".tool/trees/a/app.py", ".tool/auth.json"]
    put(user, *names)
    places = PathPolicy(home, user / ".tool/trees/a")
    assert split(places, user, names) == names[1:]
    assert not places.protected(user / names[0]) and not places.read_only()


def test_links_of_a_dotfile_manager_lead_to_the_same_answers(home, folder, user):
    names = [".dotfiles/gitconfig", ".dotfiles/other", "dots/zshrc", "dots/README"]
    put(user, *names)
    (user / ".gitconfig").symlink_to(names[0])
    (user / ".zshrc").symlink_to(names[2])
    assert split(PathPolicy(home, folder), user, names) == names[1:3]
    inside = PathPolicy(home, user / "dots")
    assert not inside.is_key(user / "dots/zshrc") and inside.read_only() == [user / "dots/zshrc"]
    assert inside.protected(user / "dots/zshrc") == RUNS_LATER and not inside.protected(user / "dots/README")


@pytest.mark.parametrize(
    "name",
    [".bashrc", ".config/systemd/user/x", ".config/autostart/x.desktop", ".local/bin/ls", "bin/ls", "tools/ls"],
)
def test_what_runs_later_is_protected_wherever_hermes_starts(home, folder, user, name, monkeypatch):
    monkeypatch.setenv("PATH", f"{user}/tools:{os.defpath}")
    for start in (folder, user, (user / name).parent):
        assert PathPolicy(home, start).protected(user / name) == RUNS_LATER
    assert PathPolicy(home, user).protected(user / ".unknownrc") and not PathPolicy(home, user).protected(
        user / "notes.md"
    )


def test_a_projects_environment_on_path_can_be_written(home, folder, monkeypatch):
    put(folder, ".venv/bin/activate")
    monkeypatch.setenv("PATH", f"{folder}/.venv/bin:{folder}/node_modules/.bin:.:{os.defpath}")
    assert not PathPolicy(home, folder).read_only() and not PathPolicy(home, folder).protected(folder / ".venv/bin/x")


def test_a_link_in_the_project_opens_nothing(home, user, monkeypatch):
    project = user / "project"
    put(user, ".my.cnf", ".tool/login", "project/.venv/bin/activate")
    (project / ".venv/bin/x").symlink_to(user / ".my.cnf")
    (project / "env").symlink_to(user / ".tool")
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{project}/env:{os.defpath}")
    monkeypatch.setenv("VIRTUAL_ENV", str(project / "env"))
    assert split(PathPolicy(home, project), user, [".my.cnf", ".tool/login"]) == [".my.cnf", ".tool/login"]


def test_a_new_dot_file_is_hidden_at_the_next_look(home, folder, user, monkeypatch):
    monkeypatch.setattr(paths, "is_stamp_reliable", lambda info, now: True)
    assert user / ".config/new" not in PathPolicy(home, folder).hidden_paths()
    put(user, ".config/new")
    assert user / ".config/new" in PathPolicy(home, folder).hidden_paths()
