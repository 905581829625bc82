"""Runs commands in one Docker container for each working folder, which is mounted in it."""

from __future__ import annotations

import os

from hermes_tui.backends.client import ClientProgram, mount_options, mounts_check, mounts_watcher, volumes
from hermes_tui.backends.site import BASH, BackendContext, Link
from hermes_tui.core.errors import HermesError

MAX_PROCESSES = 1024
_INSTALLER_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID")
_IDLE = "while :; do sleep 3600 & wait; done"  # Bash also reaps orphaned processes.


class Docker:
    where = "a Docker container"
    mounted = True
    metered = False

    def __init__(self, context: BackendContext) -> None:
        settings = context.settings
        self._docker = ClientProgram(context, "docker")
        self._persistent = settings.container_persistent
        self._mounts_check = mounts_check(context)
        script = f"trap exit TERM; {mounts_watcher(context)}{_IDLE}"
        self._options = [
            "--cap-drop=ALL",
            *(f"--cap-add={name}" for name in _INSTALLER_CAPABILITIES),
            "--security-opt=no-new-privileges",
            f"--cpus={settings.container_cpu}",
            f"--memory={settings.container_memory}m",
            f"--pids-limit={MAX_PROCESSES}",
            f"--user={os.getuid()}:{os.getgid()}",  # Otherwise new files in the folder would be root's.
            *(["--env=HOME=/tmp"] if os.getuid() else []),
            *([] if settings.docker_network else ["--network=none"]),
            *mount_options(context),
            *(f"--volume={volume}" for volume in volumes(context)),
            *settings.docker_args,
            *("--label=hermes-tui", "--entrypoint=bash", "--", settings.docker_image, "-c", script),
        ]
        self.name = context.name(self._options)
        self.folder = str(context.folder)

    async def wake(self) -> None:
        if await self._docker.run("exec", self.name, "bash", "-c", self._mounts_check) is None:
            return
        failure = await self._docker.run("restart", self.name)  # This mounts afresh, and starts a stopped one too.
        if failure is not None:
            failure = await self._docker.run("run", "--detach", f"--name={self.name}", *self._options)
        if failure is not None:
            raise HermesError(f"Docker could not start the container: {failure}")

    async def start(self) -> Link:
        checked = ("bash", "--norc", "-c", f'{self._mounts_check} && exec "$@"', "bash", *BASH)
        return await self._docker.start("exec", "--interactive", self.name, *checked)

    async def leave(self, last: bool) -> None:
        if last:
            await self._docker.run(*(["kill"] if self._persistent else ["rm", "--force"]), self.name)
