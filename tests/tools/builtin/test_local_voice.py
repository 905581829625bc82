"""Speech on this machine, with real models: Piper speaks and Whisper listens."""

import io
import wave

import pytest
import yaml

from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import Usage
from hermes_tui.tools.builtin.media.defaults import choose_model, require_model
from hermes_tui.tools.builtin.media.local_voice import speak_locally, transcribe_locally
from tests.support.voice import WHISPER, use_voice_models


@pytest.fixture
def models(home, monkeypatch):
    home.config.write_text(yaml.safe_dump({"media": use_voice_models(monkeypatch)}))


def silence(seconds, rate):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * rate * seconds))
    return data.getvalue()


async def test_what_is_spoken_is_understood_and_costs_nothing(models, make):
    bench = make()
    text = "Good morning.\n\n...\nThe weather is cold today."
    assert "Saved" in (await bench.call("text_to_speech", text=text, output_path="note.mp3")).text
    heard = (await bench.call("transcribe_audio", path="note.mp3")).text.lower()
    assert "morning" in heard and "today" in heard
    assert not any(isinstance(item, Usage) for item in bench.items)


async def test_onnx_runtime_does_not_start_its_telemetry(models, monkeypatch, tmp_path):
    """The telemetry begins by storing a device's id in the cache folder. It stays off where `CI` is set."""
    for name in ("CI", "GITHUB_ACTIONS", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert await transcribe_locally(str(WHISPER), await speak_locally("en_US-ljspeech-medium", "Hello", ".ogg"))
    assert not list(tmp_path.rglob(".onnxruntime"))


async def test_a_text_without_words_is_refused(models):
    with pytest.raises(HermesError, match="no words"):
        await speak_locally("en_US-ljspeech-medium", "...", ".ogg")


async def test_silence_has_no_words(models):
    assert await transcribe_locally(str(WHISPER), silence(2, 8000)) == ""


@pytest.mark.parametrize(("hours", "problem"), [(0, "no audio"), (2, "over 60 minutes")])
async def test_audio_that_cannot_be_used_is_refused(models, hours, problem):
    with pytest.raises(HermesError, match=problem):
        await transcribe_locally(str(WHISPER), silence(hours * 3600, 100) if hours else b"words")


@pytest.mark.parametrize(("voice", "problem"), [("Ada", "not a Piper voice"), ("de_DE-x-low", "Cannot download")])
async def test_a_voice_that_cannot_be_had_names_the_setting(models, voice, problem):
    with pytest.raises(HermesError, match=problem) as error:
        await speak_locally(voice, "Hello", ".ogg")
    assert "media.speech_model" in str(error.value)


def test_the_extra_is_offered_and_comes_after_a_key(home, monkeypatch):
    assert "hermes extras install voice" in require_model("transcription_model")(load_config(home))
    use_voice_models(monkeypatch)
    assert choose_model(load_config(home), "transcription_model") == "whisper/base"
    home.env.write_text("GROQ_API_KEY=key\n")
    assert choose_model(load_config(home), "transcription_model").startswith("groq/")
