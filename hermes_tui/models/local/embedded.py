"""A script that stands in for llama-server: it runs the same server from the xllamacpp package."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", help="where the package is, unless the environment has its own")
    for option in ("--model", "--host"):
        parser.add_argument(option, required=True)
    for option in ("--port", "--ctx-size", "--parallel"):
        parser.add_argument(option, required=True, type=int)
    parser.add_argument("--jinja", action="store_true")
    options = parser.parse_args()

    sys.path.append(options.folder)
    xllamacpp = importlib.import_module("xllamacpp")
    params = xllamacpp.CommonParams()
    params.model.path = options.model
    params.hostnames = [options.host]
    params.port = options.port
    params.api_keys = [os.environ["LLAMA_API_KEY"]]
    params.n_ctx = options.ctx_size
    params.n_parallel = options.parallel
    params.use_jinja = options.jinja
    params.cache_ram_mib = int(os.environ["LLAMA_ARG_CACHE_RAM"])
    if threads := os.environ.get("LLAMA_ARG_THREADS"):
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    if projector := os.environ.get("LLAMA_ARG_MMPROJ"):
        params.mmproj.path = projector
    params.ui = False
    _server = xllamacpp.Server(params)  # The server runs in its own threads for as long as this reference is held.
    signal.pause()


if __name__ == "__main__":
    main()
