"""Runs each command in a new Apptainer (Singularity) container. The working folder, the home and /tmp persist."""

from __future__ import annotations

import asyncio
import shutil

from hermes_tui.backends.client import ClientProgram, ContainerLink, mount_options, mounts_watcher, volumes
from hermes_tui.backends.site import BASH, BackendContext, Link
from hermes_tui.core.errors import HermesError
from hermes_tui.util.paths import expand_user


class Apptainer:
    where = "an Apptainer container"
    mounted = True
    metered = False

    def __init__(self, context: BackendContext) -> None:
        self._context = context
        self._client = ClientProgram(context, "apptainer", "singularity")
        self.name = context.name(context.settings.singularity_image)
        self.folder = str(context.folder)
        self._storage = context.store / self.name
        self._source = context.settings.singularity_image
        self._is_remote = "://" in self._source
        self._image = self._storage / "image.sif" if self._is_remote else context.folder / expand_user(self._source)

    async def wake(self) -> None:
        self._storage.mkdir(mode=0o700, exist_ok=True)
        if self._is_remote and not self._image.exists():  # Otherwise each command would pull it.
            draft = self._storage / "draft.sif"
            if (failure := await self._client.run("pull", "--force", str(draft), self._source)) is not None:
                raise HermesError(f"Apptainer could not fetch {self._source}: {failure}")
            draft.replace(self._image)

    async def start(self) -> Link:
        context = await self._context.current()
        options = ["--containall", "--no-mount=bind-paths,cwd", f"--workdir={self._storage}", "--pwd=/"]
        if context.settings.docker_network:
            options.append("--bind=/etc/hosts")
        else:
            options += ["--net", "--network=none"]
        options += [*mount_options(context), *(f"--bind={volume}" for volume in volumes(context))]
        command = list(BASH)
        if watcher := mounts_watcher(context):  # All that runs in the container ends with this process.
            command = ["bash", "--norc", "-c", f'{watcher}exec "$@"', "bash", *BASH]
        link = await self._client.start("--silent", "exec", *options, str(self._image), *command)
        return ContainerLink(link, context)

    async def leave(self, last: bool) -> None:
        if last and not self._context.settings.container_persistent:
            await asyncio.to_thread(shutil.rmtree, self._storage, ignore_errors=True)
