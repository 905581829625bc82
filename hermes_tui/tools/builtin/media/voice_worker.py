"""The process that runs the speech models. It reads stdin, writes stdout, and ends with its error on one line.

    python -m hermes_tui.tools.builtin.media.voice_worker transcribe MODEL < audio > text
    python -m hermes_tui.tools.builtin.media.voice_worker speak VOICE SUFFIX < text > audio

Piper is under the GPL, so it is run as a program and never imported.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path

import av
import numpy
from numpy.typing import NDArray

from hermes_tui.core.errors import HermesError
from hermes_tui.util.paths import expand_user

VOICES = "rhasspy/piper-voices"
MAX_THREADS = 4
WHISPER_RATE = 16_000
MAX_MINUTES = 60  # A small compressed file can hold many hours, which would fill the memory.
_ENCODINGS = {".mp3": ("mp3", "libmp3lame"), ".ogg": ("ogg", "libopus"), ".wav": ("wav", "pcm_s16le")}


def transcribe(name: str, audio: bytes) -> str:
    """Return what is said. `name` is a Whisper size, a repository on Hugging Face or a folder."""
    from faster_whisper import WhisperModel  # type: ignore[import-untyped]

    samples = _decode(audio)
    # Threads that outnumber the cores only wait for each other.
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    load = partial(WhisperModel, str(expand_user(name)), device="cpu", compute_type="int8", cpu_threads=threads)
    try:
        try:
            model = load(local_files_only=True)
        except (OSError, RuntimeError):  # It has not been downloaded, or only in part.
            model = load()
    except Exception as error:
        advice = "Check media.transcription_model and the network"
        raise HermesError(f"Cannot load whisper/{name}. {advice}: {error}") from None
    # Without the filter for silence, Whisper makes up words. By default it also decodes a repetitive passage up to
    # five more times, which takes longer than a user in a chat will wait.
    segments, _ = model.transcribe(samples, vad_filter=True, temperature=0, condition_on_previous_text=False)
    return "".join(segment.text for segment in segments).strip()


def speak(voice: str, text: str, suffix: str) -> bytes:
    """Return the text as audio. `voice` is the name of one of Piper's voices, or the path of its .onnx file."""
    if not re.search(r"\w", text):
        raise HermesError("The text has no words to read aloud.")
    with tempfile.TemporaryDirectory() as folder:
        wave = Path(folder, "speech.wav")
        command = [sys.executable, "-P", "-m", "piper", "--model", _find_voice(voice), "--output-file", str(wave)]
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise HermesError(f"piper/{voice} could not read the text aloud: {reason}")
        return _encode(wave, suffix)


def _decode(audio: bytes) -> NDArray[numpy.float32]:
    """Return the samples that Whisper takes. faster-whisper's own decoder has no limit, and fails with PyAV 19."""
    resampler = av.AudioResampler("s16", "mono", WHISPER_RATE)
    samples = bytearray()
    # A recording that is damaged or cut short is used as far as it can be read.
    with suppress(av.FFmpegError, IndexError), av.open(BytesIO(audio), "r") as container:
        for frame in chain(container.decode(audio=0), [None]):
            samples += b"".join(each.to_ndarray().tobytes() for each in resampler.resample(frame))
            if len(samples) / 2 > MAX_MINUTES * 60 * WHISPER_RATE:
                raise HermesError(f"The recording is over {MAX_MINUTES} minutes long. Split it.")
    if not samples:
        raise HermesError("The file holds no audio that can be read.")
    return numpy.divide(numpy.frombuffer(samples, numpy.int16), 2**15, dtype=numpy.float32)


def _find_voice(voice: str) -> str:
    """Return the path of the voice's model, which is downloaded at its first use."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if voice.endswith(".onnx"):
        return str(expand_user(voice))
    if not (parts := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise HermesError(f"{voice!r} in media.speech_model is not a Piper voice. Write it like en_US-ljspeech-medium.")
    model = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{voice}.onnx"
    names = (f"{model}.json", model)
    try:
        paths = [try_to_load_from_cache(VOICES, name) for name in names]
        if not all(isinstance(path, str) for path in paths):
            paths = [hf_hub_download(VOICES, name) for name in names]
    except Exception as error:
        raise HermesError(f"Cannot download piper/{voice}. Check media.speech_model and the network: {error}") from None
    return str(paths[1])


def _encode(wave: Path, suffix: str) -> bytes:
    container, codec = _ENCODINGS[suffix]
    output = BytesIO()
    with av.open(wave) as source, av.open(output, "w", container) as target:
        stream = target.add_stream(codec, rate=24_000, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for frame in source.decode(audio=0):
            target.mux(stream.encode(frame))
        target.mux(stream.encode(None))
    return output.getvalue()


def main(action: str, model: str, suffix: str = "") -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Piper and Whisper load ONNX Runtime, which would report to Microsoft.
    data = sys.stdin.buffer.read()
    try:
        result = transcribe(model, data).encode() if action == "transcribe" else speak(model, data.decode(), suffix)
    except HermesError as error:
        sys.exit(" ".join(str(error).split()))
    sys.stdout.buffer.write(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
