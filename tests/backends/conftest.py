import json
import random
import shutil
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from hermes_tui.backends.sandbox import instance, probe
from hermes_tui.backends.sandbox.network import callers
from hermes_tui.core.errors import CannotSave
from tests.backends import engines, standins
from tests.support.sshd import sshd
from tests.tools.conftest import Bench

_IMAGE = ("busybox", "bash-static")
NEEDS = {
    "local": (),
    "bubblewrap": ("bwrap",),
    "landlock": (),
    "contained": (),  # This is Landlock under Docker's seccomp profile, which refuses pidfd_getfd.
    "untraced": ("bwrap",),  # This is bubblewrap where the kernel grants no listener.
    "docker": ("docker", "dockerd", *_IMAGE),
    "ssh": ("ssh", "sshd", "ssh-keygen"),
    "singularity": ("apptainer", "unshare", *_IMAGE),
    "modal": (),
    "daytona": (),
}


SANDBOXES = {"bubblewrap": "bubblewrap", "landlock": "landlock", "contained": "landlock", "untraced": "bubblewrap"}


class Writes:
    """A log of writes that only takes notes. It cannot save the paths in `too_large`."""

    has_open_paths = True

    def __init__(self):
        self.events = []
        self.too_large = set()

    def before_change(self, path, *, without_copy=False):
        if path in self.too_large and not without_copy:
            raise CannotSave(path, "it has 9 GB")
        self.events.append(("change", path, Path(path).read_text("latin-1") if Path(path).is_file() else None))

    before_creation = before_change

    def creation_failed(self, path):
        self.events.append(("not made", path))

    @contextmanager
    def moving(self, source, target, *, without_copy=False):
        yield
        self.events.append(("move", source, target))

    def writes_paused(self, still_open):
        self.events.append(("pause", set(still_open)))


def on(*names):
    """Runs a test on these backends, or on all."""
    cases = [
        pytest.param(name, marks=pytest.mark.needs(*NEEDS[name]))
        for name in names or NEEDS
        if names or name not in ("contained", "untraced")
    ]
    return pytest.mark.parametrize("place", cases, indirect=True)


def pause():
    """A length of sleep by which a process can be told from all others."""
    return str(random.SystemRandom().randrange(10**6, 10**7))


def alive(word):
    """Every backend under test shares this machine's kernel, so its processes can be seen from here."""

    def command_line(file):
        try:
            return file.read_bytes()
        except OSError:
            return b""

    return sum(command_line(file) == f"sleep\0{word}\0".encode() for file in Path("/proc").glob("[0-9]*/cmdline"))


@pytest.fixture
def outside_tmp():
    """A temporary folder that is not in /tmp, where the sandbox would hide everything anyway."""
    path = Path(tempfile.mkdtemp(dir="/var/tmp")).resolve()
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def image_root(tmp_path_factory):
    return engines.make_root(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def docker_host(image_root):
    with engines.docker_engine(image_root) as host:
        yield host


@pytest.fixture(scope="session")
def apptainer_path(tmp_path_factory, image_root):
    return engines.apptainer_path(tmp_path_factory.mktemp("programs"), image_root)


@pytest.fixture(scope="session")
def ssh_login(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd")) as command:
        yield command


@pytest.fixture
async def place(request, home, folder, tmp_path, monkeypatch):
    """`place.session(**settings)` gives a bench on the backend."""
    name = request.param
    settings = {}
    cloud = None
    benches = []
    if name == "docker":
        monkeypatch.setenv("DOCKER_HOST", request.getfixturevalue("docker_host"))
        settings = {"docker_image": engines.IMAGE, "docker_network": False}
    elif name == "singularity":
        monkeypatch.setenv("PATH", request.getfixturevalue("apptainer_path"))
        settings = {"singularity_image": str(request.getfixturevalue("image_root")), "docker_network": False}
    elif name == "ssh":
        _, *args, host = request.getfixturevalue("ssh_login")
        settings = {"ssh_host": host, "ssh_args": args, "cwd": str(tmp_path / "far away")}
    elif name in ("modal", "daytona"):
        cloud = getattr(standins, f"stand_in_for_{name}")(monkeypatch, tmp_path / "cloud")
    elif name in SANDBOXES:
        settings = {"sandbox": SANDBOXES[name]}
        if not (support := probe.support(SANDBOXES[name])).kind:
            pytest.skip(support.problem)
        if name == "contained":
            monkeypatch.setattr(callers, "can_borrow", lambda: False)
        if name == "untraced":
            monkeypatch.setattr(instance, "can_trace", lambda: False)
            monkeypatch.setattr(probe, "support", lambda wanted: support._replace(is_traced=False))
    writes = Writes()
    change_recorder = SimpleNamespace(covered=True, writes=writes, changing=lambda paths, sink, **_: nullcontext())

    def session(log=None, folder=folder, approvals=None, **more):
        backend = "local" if name in SANDBOXES else name
        terminal = {"backend": backend, **settings, **more}
        home.config.write_text(json.dumps({"terminal": terminal, "approvals": approvals or {}}))
        benches.append(bench := Bench(home, folder, log, yolo=name not in SANDBOXES, change_recorder=change_recorder))
        return bench

    is_mounted = name not in ("ssh", "modal", "daytona")
    yield SimpleNamespace(name=name, session=session, cloud=cloud, mounted=is_mounted, writes=writes)
    for bench in benches:
        await bench.gate.close()
