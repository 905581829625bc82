"""OpenAI's Chat Completions, in the dialects of the many servers that speak it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from hermes_tui import __version__
from hermes_tui.core.items import AssistantMessage, Image, Json, ToolResult, UserMessage
from hermes_tui.models.draft import ReplyDraft, join_surrogates
from hermes_tui.models.failure import StreamError
from hermes_tui.models.protocols.base import (
    CACHE_MARKER,
    PreparedRequest,
    WireProtocol,
    bearer_header,
    data_url,
    nonblank,
    user_text,
)
from hermes_tui.models.protocols.think_tags import ThinkTags, split_unopened

REASONING_FIELD = "reasoning_field"  # This key of a reply's `extra` names the field that its reasoning came in.
# Through a reseller, Alibaba's own Qwen models also cache only up to a marker. Its dated snapshots take none.
_MARKED_QWEN = re.compile(r"qwen/qwen[\d.]*-(coder-)?(max|plus|flash)(:\w+)?")
_SIGNED_FIELDS = ("reasoning_details", "thinking_blocks", "reasoning_items")
_SIGNED_TEXTS = ("text", "summary", "thinking")


def build(prompt: PreparedRequest) -> Json:
    endpoint = prompt.endpoint
    body: Json = {"model": endpoint.name, "messages": _messages(prompt), "stream": True}
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
    if "stream_options" not in prompt.refused:
        body["stream_options"] = {"include_usage": True}
    if prompt.max_tokens:
        is_renamed = "max_tokens" in prompt.refused or endpoint.host == "api.openai.com"
        body["max_completion_tokens" if is_renamed else "max_tokens"] = prompt.max_tokens
    if prompt.effort and endpoint.provider.resells:
        body["reasoning"] = {"effort": prompt.effort}
    elif prompt.effort:
        body["reasoning_effort"] = prompt.effort
    return body | _provider_options(prompt)


def _provider_options(prompt: PreparedRequest) -> Json:
    options: Json = {}
    provider = prompt.endpoint.provider.name
    if provider == "nous":
        options["tags"] = ["product=hermes-tui", f"client=hermes-tui-v{__version__}", "user=hermes-tui"]
    if provider == "openrouter":
        options["provider"] = prompt.routing.changes()
        options["session_id"] = prompt.cache_key
    if provider == "openai" and "prompt_cache_key" not in prompt.refused:
        options["prompt_cache_key"] = prompt.cache_key
    return {name: value for name, value in options.items() if value}


def _messages(prompt: PreparedRequest) -> list[Json]:
    written = [{"role": "system", "content": prompt.system}] if prompt.system else []
    written += _conversation(prompt)
    if "neighbours" in prompt.refused:
        written = _alternating(written)
    if written and prompt.is_conversation and _takes_cache_markers(prompt):
        _mark_for_cache(written, on_results=prompt.endpoint.protocol == "litellm")
    return written


def _conversation(prompt: PreparedRequest) -> Iterator[Json]:
    is_direct = prompt.endpoint.protocol != "litellm"
    for are_results, group in groupby(prompt.messages, lambda message: isinstance(message, ToolResult)):
        images: list[Image] = []
        for message in group:
            if isinstance(message, AssistantMessage):
                yield _assistant(prompt, message, is_direct)
            elif isinstance(message, UserMessage):
                yield _user(user_text(message), message.images)
            else:
                yield {"role": "tool", "tool_call_id": message.call_id, "content": nonblank(message.text)}
                images += message.images
        if are_results and images:  # A result can only hold text, and nothing may come between two results.
            yield _user("The images from the tool results above:", images)


def _user(text: str, images: list[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def _assistant(prompt: PreparedRequest, message: AssistantMessage, is_direct: bool) -> Json:
    provider = prompt.endpoint.provider.name
    is_own = message.origin == prompt.origin
    written: Json = {"role": "assistant", "content": nonblank(message.text, "")}
    if not written["content"] and not is_direct:  # litellm would pass on an empty part.
        written["content"] = None
    for call in message.calls:
        function = {"name": call.name, "arguments": call.arguments}
        fields = {**(call.extra if is_own else {}), "id": call.id, "type": "function", "function": function}
        written.setdefault("tool_calls", []).append(fields)
    if is_own:
        written.update(_provider_fields(message, is_direct))
    if provider == "deepseek" or (message.calls and provider == "moonshot") or "bare_replies" in prompt.refused:
        written.setdefault("reasoning_content", " ")  # These servers refuse a reply that has none.
    return written


def _provider_fields(message: AssistantMessage, is_direct: bool) -> Iterator[tuple[str, object]]:
    for name, value in message.extra.items():
        if name != REASONING_FIELD:
            yield name, value
        elif is_direct and "reasoning_details" not in message.extra:
            yield value, message.reasoning


def _alternating(messages: list[Json]) -> list[Json]:
    """Insert replies so that the roles alternate.

    Some chat templates refuse two user messages in a row, or one straight after a result.
    """
    written: list[Json] = []
    for message in messages:
        if message["role"] == "user" and written and written[-1]["role"] in ("user", "tool"):
            written.append({"role": "assistant", "content": "(no reply)"})
        written.append(message)
    return written


def _takes_cache_markers(prompt: PreparedRequest) -> bool:
    endpoint = prompt.endpoint
    if "claude" in endpoint.name.lower():
        return endpoint.provider.resells or endpoint.protocol == "litellm"
    return endpoint.provider.resells and bool(_MARKED_QWEN.fullmatch(endpoint.name))


def _mark_for_cache(messages: list[Json], on_results: bool) -> None:
    """Mark the system prompt, the end of the previous request and the end of this one.

    `on_results` puts a result's marker on the message rather than on its text, which is where litellm looks.
    """
    for message in messages:  # Marked or not, each is written in parts, so that only the markers ever move.
        if message["role"] != "assistant" and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    last_reply = max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    for index in {0, max(last_reply - 1, 0), len(messages) - 1}:
        message = messages[index]
        if message["role"] != "assistant":
            marked = message if on_results and message["role"] == "tool" else message["content"][-1]
            marked["cache_control"] = CACHE_MARKER


class ChatDecoder:
    """Decodes a Chat Completions stream.

    Every reply has one order (reasoning, text, calls), so its message stores no blocks.
    """

    def __init__(self, draft: ReplyDraft) -> None:
        self._draft = draft
        self._reasoning = draft.start_block("reasoning")
        self._text = draft.start_block("text")
        self._tags = ThinkTags()
        self._extra: Json = {}
        self._signed: dict[str, list[Json]] = {}
        self._is_refusal = False

    def feed(self, event: Any) -> None:
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self._draft.usage.update(usage)
        if error := event.get("error"):
            raise StreamError(error)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            if content := delta.get("content"):
                self._add_content(content)
            if len(delta) > 1 or not content:
                self._add_other_fields(delta)
            if reason := choice.get("finish_reason"):
                self._end(str(reason), choice)

    def finish(self) -> AssistantMessage:
        self._write(*self._tags.finish())
        signed = {name: [_joined(block) for block in blocks] for name, blocks in self._signed.items()}
        message = replace(self._draft.message(), extra=self._extra | signed, blocks=[])
        if not message.reasoning:
            message.reasoning, message.text = split_unopened(message.text)
        return message

    def _end(self, reason: str, choice: Json) -> None:
        self._draft.usage.update(choice.get("usage") or {})  # Moonshot puts it here.
        if reason == "error":  # OpenRouter also gives the reason of the provider behind it.
            raise StreamError(choice.get("error") or choice.get("native_finish_reason") or "the model failed")
        self._draft.finish_reason = "refusal" if self._is_refusal else reason

    def _add_content(self, content: Any) -> None:
        if isinstance(content, str):
            self._write(*self._tags.feed(content))
            return
        for part in content:  # Mistral's reasoning models send typed parts.
            if part.get("type") == "thinking":
                self._write("".join(piece.get("text", "") for piece in part["thinking"]), "")
            elif part.get("text"):
                self._add_content(str(part["text"]))

    def _add_other_fields(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):  # Some servers send the same text under both names.
            if isinstance(thought := delta.get(name), str) and thought:
                self._extra[REASONING_FIELD] = name
                self._write(thought, "")
                break
        if isinstance(refusal := delta.get("refusal"), str) and refusal:
            self._is_refusal = True
            self._add_content(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._draft.calls.feed(fragment)
            self._draft.size += len(str((fragment.get("function") or {}).get("arguments") or " "))
        for name in _SIGNED_FIELDS:
            for block in delta.get(name) or ():
                _merge(self._signed.setdefault(name, []), block)
                self._draft.pings += 1
        if signed := delta.get("extra_content"):  # Gemini's Chat Completions endpoint sends its signature here.
            self._extra["extra_content"] = signed
        if signatures := (delta.get("provider_specific_fields") or {}).get("thought_signatures"):  # litellm does here.
            self._extra["provider_specific_fields"] = {"thought_signatures": signatures}

    def _write(self, reasoning: str, text: str) -> None:
        if reasoning:
            self._draft.write(self._reasoning, reasoning)
        if text:
            self._draft.write(self._text, text)


class _Pieces(list[str]):
    """The text of a signed block while it is still arriving."""


def _merge(blocks: list[Json], fragment: Json) -> None:
    """Join the fragments of a block, since its signature covers them all. A signature also ends the block."""
    last = blocks[-1] if blocks else {}
    continues = (
        any(isinstance(value, _Pieces) for value in last.values())
        and not last.get("signature")
        and all(fragment.get(key, last.get(key)) == last.get(key) for key in ("type", "index"))
    )
    if not continues:
        last = {}
        blocks.append(last)
    for key, value in fragment.items():
        if key in _SIGNED_TEXTS and isinstance(value, str):
            if not isinstance(last.get(key), _Pieces):
                last[key] = _Pieces()
            last[key].append(value)
        elif value or key not in last:
            last[key] = value


def _joined(block: Json) -> Json:
    return {key: join_surrogates("".join(text)) if isinstance(text, _Pieces) else text for key, text in block.items()}


PROTOCOL = WireProtocol(
    "Chat Completions", lambda _: "chat/completions", lambda _: "models", bearer_header, build, ChatDecoder
)
