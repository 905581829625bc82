"""WhatsApp's Cloud API: signed webhooks in, the Graph API out."""

from __future__ import annotations

import hmac
import json
import logging
import mimetypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import ClientResponse, web

from hermes_tui.core.errors import HermesError
from hermes_tui.service import http
from hermes_tui.service.channel import Attachment, Message, Piece, Receive, RetryAfter, Variable
from hermes_tui.service.channels import markup
from hermes_tui.service.channels.base import HttpAdapter, Json, describe_location, describe_sticker, with_forwarded
from hermes_tui.util.ogg import opus_duration

# Meta's codes decide, as most of its errors have the status 400.
RATE_LIMIT_WAITS = {4: 60, 80007: 60, 130429: 2, 131056: 6}
TRANSIENT_ERRORS = (1, 2, 131000, 131016, 133004)
BAD_LOGIN = (0, 190)
MEDIA = ("image", "audio", "video", "document")
KEY_FIELD = "biz_opaque_callback_data"  # Meta repeats this field of a message in its statuses.
MAX_BODY = 3 * 2**20
MAX_IMAGE = 5_000_000
MAX_AUDIO = 16_000_000
logger = logging.getLogger(__name__)


class WhatsApp(HttpAdapter):
    variables = (
        Variable("WHATSAPP_CLOUD_ACCESS_TOKEN", "A system user's permanent token", secret=True),
        Variable("WHATSAPP_CLOUD_PHONE_NUMBER_ID", "The phone number's id, not the number"),
        Variable("WHATSAPP_CLOUD_APP_SECRET", "The app's secret, which signs its webhooks", secret=True),
        Variable("WHATSAPP_CLOUD_VERIFY_TOKEN", "Any phrase; give Meta the same one for the webhook", secret=True),
    )
    default_url = "https://graph.facebook.com/v24.0"
    user_help = "number, with its country code"
    user_pattern = r"[1-9]\d+|[A-Z]{2}\.[\w.]+"
    limit = 4096
    interval = 0.05
    max_upload = 100_000_000
    _record_failure: Callable[[str, str], None] | None = None

    @property
    def number(self) -> str:
        return self.value("CLOUD_PHONE_NUMBER_ID")

    @property
    def bearer(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.value('CLOUD_ACCESS_TOKEN')}"}

    async def call(self, method: str, path: str, **options: Any) -> Any:
        return await self.request(method, f"{self.url}/{path}", headers=self.bearer, **options)

    def raise_for_error(self, response: ClientResponse, data: Json) -> None:
        error = data.get("error", {})
        code = error.get("code")
        detail = _detail_of(error)
        if code in RATE_LIMIT_WAITS:
            raise RetryAfter(RATE_LIMIT_WAITS[code])
        if code in BAD_LOGIN:
            raise self.bad_login(detail)
        if code in TRANSIENT_ERRORS:
            raise HermesError(f"WhatsApp failed: {self.safe(detail)}.")
        self.raise_for_status(response, detail)

    async def check(self) -> str:
        return str((await self.call("GET", self.number))["display_phone_number"])

    def user_id(self, typed: str) -> str:
        return super().user_id(re.sub(r"[-+() ]", "", typed))

    def report_failures_to(self, record: Callable[[str, str], None]) -> None:
        self._record_failure = record

    async def listen(self, receive: Receive) -> None:
        routes = [web.get("/{path:.*}", self._verify), web.post("/{path:.*}", partial(self._handle_webhook, receive))]
        place = http.read_address(self.config, "WHATSAPP_CLOUD_WEBHOOK", 8090)
        await http.serve_forever(http.create_app(routes, MAX_BODY), *place)

    async def _verify(self, request: web.Request) -> web.Response:
        if not http.secrets_match(request.query.get("hub.verify_token", ""), self.value("CLOUD_VERIFY_TOKEN")):
            raise web.HTTPForbidden
        return web.Response(text=request.query.get("hub.challenge", ""))

    async def _handle_webhook(self, receive: Receive, request: web.Request) -> web.Response:
        body = await request.read()
        signature = hmac.new(self.value("CLOUD_APP_SECRET").encode(), body, "sha256").hexdigest()
        if not http.secrets_match(request.headers.get("X-Hub-Signature-256", ""), f"sha256={signature}"):
            raise web.HTTPUnauthorized
        for update in (change["value"] for entry in json.loads(body)["entry"] for change in entry.get("changes", ())):
            if update.get("metadata", {}).get("phone_number_id") != self.number:
                continue  # The app's other numbers share its webhook.
            for status in update.get("statuses", ()):
                if status.get("status") == "failed":
                    self._handle_failure(status)
            for event in update.get("messages", ()):
                await self._handle_incoming(event, update.get("contacts", []), receive)
        return web.Response()

    def _handle_failure(self, status: Json) -> None:
        errors = status.get("errors") or [{}]
        logger.warning("WhatsApp did not deliver a message: %s", self.safe(errors))
        if self._record_failure and (key := status.get(KEY_FIELD)):
            reason = self.safe(_detail_of(errors[0]) or "it gave no reason")
            self._record_failure(key, f"WhatsApp did not deliver it: {reason}.")

    async def _handle_incoming(self, event: Json, contacts: list[Json], receive: Receive) -> None:
        if (kind := event["type"]) not in ("text", "location", "sticker", *MEDIA) or "group_id" in event:
            return
        content = event[kind]
        user = event.get("from") or event["from_user_id"]  # A username can hide the number.
        contact = next((each for each in contacts if user in (each.get("wa_id"), each.get("user_id"))), {})
        name = contact.get("profile", {}).get("name", "")
        files = [self._attachment(kind, content)] if kind in MEDIA else []
        message = Message(event["id"], user, user, _text_of(kind, content), name, False, files)
        if any(map(event.get("context", {}).get, ("forwarded", "frequently_forwarded"))):
            message = with_forwarded(message, message.text)
        await receive(message._replace(sent_at=int(event.get("timestamp", 0))))

    def _attachment(self, kind: str, file: Json) -> Attachment:
        async def fetch() -> bytes:
            return await self.download((await self.call("GET", file["id"]))["url"], self.bearer)

        media_type = file["mime_type"].partition(";")[0]
        suffix = ".ogg" if media_type == "audio/ogg" else mimetypes.guess_extension(media_type) or ""
        return Attachment(file.get("filename") or kind + suffix, media_type, fetch)

    def format(self, markdown: str) -> str:
        return markup.to_markup(markdown)

    async def send(self, chat: str, piece: Piece) -> str:
        return await self._post(chat, "text", {"body": piece.text, "preview_url": False}, piece.key)

    async def send_file(self, chat: str, path: Path, key: str) -> None:
        file = await self.upload(path)
        if file.media_type.startswith("text/") or path.suffix == ".md":  # WhatsApp takes no other type of text.
            file = file._replace(media_type="text/plain")
        is_voice = len(file.data) <= MAX_AUDIO and opus_duration(file.data)
        if is_voice:
            file = file._replace(media_type="audio/ogg")
        form = file.form("file", {"messaging_product": "whatsapp", "type": file.media_type})
        stored = {"id": (await self.call("POST", f"{self.number}/media", data=form))["id"]}
        if file.media_type in ("image/jpeg", "image/png") and len(file.data) <= MAX_IMAGE:
            await self._post(chat, "image", stored, key)
        elif is_voice:
            await self._post(chat, "audio", stored, key)
        else:
            await self._post(chat, "document", stored | {"filename": file.name}, key)

    async def _post(self, chat: str, kind: str, content: Json, key: str) -> str:
        field = "recipient" if chat[:1].isalpha() else "to"  # The chat is an id such as US.123, or a number.
        message = {"messaging_product": "whatsapp", field: chat, "type": kind, kind: content, KEY_FIELD: key}
        return str((await self.call("POST", f"{self.number}/messages", json=message))["messages"][0]["id"])


def _detail_of(error: Json) -> object:
    return error.get("error_data", {}).get("details") or error.get("message") or error.get("title")


def _text_of(kind: str, content: Json) -> str:
    if kind == "location":
        return describe_location(content)
    return describe_sticker(None) if kind == "sticker" else str(content.get("body") or content.get("caption", ""))
