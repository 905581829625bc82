import pytest

from hermes_tui.safety.paths import PathPolicy


@pytest.mark.parametrize(
    ("path", "is_key"),
    [
        (".hermes/skills/notes/scripts/run.py", False),
        (".hermes-tui/profiles/work/skills/notes/SKILL.md", False),
        (".hermes/.env", True),
        (".hermes/skills/../auth.json", True),
        (".hermes/skills/notes/.ssh/id_ed25519", True),
        (".hermes/profiles/skills/auth.json", True),
    ],
)
def test_on_a_backend_a_home_holds_keys_except_in_its_skills(home, folder, path, is_key):
    assert PathPolicy(home, folder, remote=True).is_key(f"/srv/me/{path}") == is_key
