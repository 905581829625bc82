import os

import pytest

from hermes_tui.runtime.mentions.attachments import attach_text
from hermes_tui.tools import secret_files
from hermes_tui.tools.builtin.terminal.capture import MEMORY_BYTES, OutputCapture
from hermes_tui.util import paths

ENV = """# Local settings
PORT=8000
DB_USER=postgres
DB_PASS=postgres
export SMTP_PASSWORD="Fake 4 \\"mail\\"" # the relay's
DATABASE_URL=postgres://shop:Fake%40db9@db.internal:5432/shop
UNNAMED=Fake7c1e9a4b2d8f6e3a5
# OLD_TOKEN='Fake-old-71'
ADMIN_PIN=4821
SIGNING_KEY="Fakeline1AAAA
Fakeline2BBBB"
TOKEN_TTL=3600
"""
YAML = """database:
  host: db.internal
  password: Fake#yaml1 # rotate it
credentials:
  username: shop
  github: Fakeword
api_keys:
- Fake-first-1
- "Fake-second-2"
private_key: |
  Fakeblock1AAAA
  Fakeblock2BBBB
env:
  - name: DB_PASSWORD
    value: Fakepair
  - name: REGION
    value: eu-west-1
"""
TFVARS = """region      = "eu-west-1"
db_password = "Fake-tf-pass1"
ami         = "ami-0abc"
db = { user = "shop", pass = "Fakeinline" }
client_secret = <<EOT
Fake-heredoc-1
EOT
"""
FILES = {
    ".env": (ENV, ["PORT=8000", "DB_USER=postgres", "postgres://shop:", "@db.internal:5432", "TOKEN_TTL=3600"]),
    "deploy/secrets.yaml": (YAML, ["host: db.internal", "username: shop", "# rotate it", "value: eu-west-1"]),
    "terraform.tfvars": (TFVARS, ['"eu-west-1"', '"ami-0abc"', 'user = "shop"', "db_password"]),
    "secrets.json": ('{"port":8000,"db":{"password":"Fake\\/json1","host":"db"}}', ['"port":8000', '"host":"db"']),
}


def put(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
async def test_values_are_masked_and_plain_settings_are_not(yolo, folder, name, encoding, line_end):
    text, plain = FILES[name]
    path = put(folder / name, text.replace("\n", line_end), encoding)
    shown = [(await yolo.call("read_file", path=name)).text, (await yolo.sh(f"cat {name}")).text.replace("␀", "")]
    shown += [(await yolo.call("search_files", pattern=".", path=name)).text, attach_text(name, path, None, 9000)]
    for each in shown[: 2 if encoding == "utf-16" else None]:
        assert "Fake" not in each and "PASS=postgres" not in each and "4821" not in each
    assert [word for word in plain if word not in shown[0]] == []


async def test_a_value_is_masked_wherever_it_turns_up(yolo, folder):
    put(folder / "services/api/.env", "DB_PASS=Fake-pass-1\nSHORT_PASS=Fake12\nWEAK_PASS=postgres\n")
    put(folder / "log.txt", "postgres refused Fake-pass-1 and Fake12\n")
    hidden = "postgres refused [hidden secret, 11 characters] and [hidden secret, 6 characters]"
    assert (await yolo.sh("cat log.txt")).text == hidden


async def test_new_changed_and_outside_files_are_found(yolo, folder, tmp_path):
    put(tmp_path / "other/.env", "DB_PASS=Fake-other-1\n")
    await yolo.sh("true")
    for command in (
        "printf 'A_PASS=%s-new-1' Fake >.env; cat .e*",
        "printf 'A_PASS=%s-changed-1' Fake >.env; cat .e*",
        "mkdir -p a/b; printf 'A_PASS=%s-deep-1' Fake >a/b/.env; cat a/b/.env",
        "grep -r PASS ../other",
    ):
        assert "PASS=[hidden secret" in (await yolo.sh(command)).text


async def test_a_file_with_mixed_encodings_is_masked(yolo, folder):
    (folder / ".env").write_bytes(b"A_PASS=Fake-one-1\r\n" + "B_PASS=Fake-two-2\r\n".encode("utf-16-le"))
    assert "Fake" not in (await yolo.sh("cat .env")).text.replace("␀", "")


async def test_a_line_that_is_cut_short_shows_no_start_of_its_secret(yolo, folder):
    put(folder / ".env", f"long_token={'Fake9' * 500}\n")
    assert "Fake" not in (await yolo.call("search_files", pattern="token")).text
    assert "Fake" not in (await yolo.call("read_file", path=".env")).text


async def test_the_tree_is_listed_once_and_not_before_a_call(make, folder, monkeypatch):
    for number in range(30):
        put(folder / f"package{number}/a.py", "")
    monkeypatch.setattr(paths, "is_stamp_reliable", lambda info, now: True)
    os.mkfifo(folder / ".env")
    listed = []
    scandir = os.scandir
    monkeypatch.setattr(secret_files.os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    bench = make(yolo=True)
    assert not any("package" in path for path in listed)
    for _ in range(3):
        await bench.call("read_file", path="package1/a.py")
    assert sum("package" in path for path in listed) == 30


async def test_masks_can_be_turned_off(make, home, folder):
    put(home.config, "security: {redact_secrets: false}")
    put(folder / ".env", "DB_PASS=Fake-pass-1\n")
    assert "Fake-pass-1" in (await make().call("read_file", path=".env")).text


async def test_a_patch_that_quotes_masked_lines_keeps_the_real_values(bench, folder):
    path = put(folder / ".env", "A_PASS=Fake-one-1\r\nB_PASS=Fake-two-2\r\nPORT=1\r\n")
    a, b, _ = (line[2:] for line in (await bench.call("read_file", path=".env")).text.split("\n"))
    await bench.call("patch", path=".env", old_string=f"{a}\n{b}\nPORT=1", new_string=f"{b}\n{a}\nPORT=2")
    await bench.call("patch", patch=f"*** Update File: .env\n {b}\n-{a}\n+C{a[1:]}\n+DEBUG=1\n")
    assert path.read_bytes() == b"B_PASS=Fake-two-2\r\nC_PASS=Fake-one-1\r\nDEBUG=1\r\nPORT=2\r\n"
    assert not bench.questions and "Fake" not in repr(bench.items)


async def test_an_example_key_in_a_test_file_can_be_patched(bench, folder):
    path = put(folder / "test_s3.py", 'client("AKIAIOSFODNN7EXAMPLE", region="a")\n')
    line = (await bench.call("read_file", path="test_s3.py")).text[2:]
    await bench.call("patch", path="test_s3.py", old_string=line, new_string=line.replace('"a"', '"b"'))
    assert path.read_text() == 'client("AKIAIOSFODNN7EXAMPLE", region="b")\n'


async def test_a_mask_that_could_be_two_secrets_or_none_is_refused(bench, folder):
    text = "dev:\n  password: Fake-one-1\nprod:\n  password: Fake-two-2\n"
    path = put(folder / "secrets.yaml", text)
    line = "  password: [hidden secret, 10 characters]\n"
    for arguments in (
        {"old_string": f"dev:\n{line}prod:\n{line}", "new_string": f"prod:\n{line}dev:\n{line}"},
        {"old_string": "dev:", "new_string": "token: [hidden secret, 10 characters]\ndev:"},
        {"patch": f"*** Add File: copy.yaml\n+{line}"},
    ):
        assert "mask of a secret" in (await bench.call("patch", path="secrets.yaml", **arguments)).text
    assert path.read_text() == text
    await bench.call("patch", path="secrets.yaml", old_string=f"prod:\n{line}", new_string=f"live:\n{line}")
    assert path.read_text() == text.replace("prod", "live")


async def test_long_output_is_masked_as_it_is_saved(yolo, home, folder):
    put(folder / ".env", "DB_PASS=Fake-pass-1\n")
    await yolo.sh("seq 100000; cat .env; printf 'ghp_%s%036d\\n' Fake 0; seq 100000")
    (saved,) = (home.path / "output").iterdir()
    assert "Fake" not in saved.read_text() and saved.read_text().count("\n") == 200_002


@pytest.mark.parametrize("filler", [b"line\n", b"\xffword "])
def test_a_key_that_arrives_in_two_parts_is_masked(bench, home, filler):
    capture = OutputCapture(home, bench.gate.mask)
    capture.add(filler * MEMORY_BYTES + b"ghp_Fake")
    capture.save()
    capture.add(b"0" * 32 + b" end")
    assert capture.save().read_bytes() == filler * MEMORY_BYTES + b"[hidden secret, 40 characters] end"
