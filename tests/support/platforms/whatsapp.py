import asyncio
import hmac
import json

from aiohttp import web

from tests.support.platforms.base import MISSING, TOKEN, StandIn
from tests.support.ports import reserved_port


def error(code, message, status=400):
    return web.json_response({"error": {"code": code, "message": message}}, status=status)


def signed(body, secret="app-secret"):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()}


class WhatsApp(StandIn):
    platform = "whatsapp"
    token_variable = "WHATSAPP_CLOUD_ACCESS_TOKEN"
    bold = "*"
    wait = 6
    user = chat = "15550107"

    def __init__(self):
        super().__init__()
        self.port = reserved_port()
        self.ready = True
        self.hook = f"http://127.0.0.1:{self.port}/whatsapp"
        self.accepted = []  # the body of each message
        self.fails_at_once = False  # the failure's webhook overtakes the answer to the send

    @property
    def env(self):
        cloud = {"ACCESS_TOKEN": TOKEN, "PHONE_NUMBER_ID": "11", "APP_SECRET": "app-secret", "VERIFY_TOKEN": "phrase"}
        cloud["WEBHOOK_PORT"] = str(self.port)
        return {"WHATSAPP_BASE_URL": self.url} | {f"WHATSAPP_CLOUD_{name}": value for name, value in cloud.items()}

    def body(self, text, file=None, number="11", sender=None):
        event = {"id": f"wamid.{next(self.numbers)}", "type": "text", "text": {"body": text}}
        if file:
            document = {"id": self.keep(file[2]), "filename": file[0], "mime_type": file[1], "caption": text}
            event = {"id": event["id"], "type": "document", "document": document}
        value = {"metadata": {"phone_number_id": number}, "messages": [event | (sender or {"from": self.user})]}
        return json.dumps({"entry": [{"changes": [{"field": "messages", "value": value}]}]})

    async def say(self, text, **options):
        body = self.body(text, **options)
        self.push(self.hook, body, signed(body))

    async def report(self, message, status):
        """Posts the status of an accepted message, and waits until the webhook has taken it."""
        event = {"id": "wamid.1", "status": status, "recipient_id": message["to"]}
        event |= {name: message[name] for name in message.keys() & {"biz_opaque_callback_data"}}
        if status == "failed":
            details = {"details": "More than 24 hours have passed since the customer last replied."}
            event["errors"] = [{"code": 131047, "message": "Re-engagement message", "error_data": details}]
        value = {"metadata": {"phone_number_id": "11"}, "statuses": [event]}
        body = json.dumps({"entry": [{"changes": [{"field": "messages", "value": value}]}]})
        self.push(self.hook, body, signed(body))
        await asyncio.gather(*self.waiting)

    async def handle(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return error(190, f"Malformed access token {request.headers['Authorization']}", 401)
        if self.trouble:
            return error(131056 if self.trouble == 429 else 131000, f"Trouble with {TOKEN}")
        _, node, *rest = request.path.split("/")
        if node == "cdn":
            return web.Response(body=self.blobs[rest[0]])
        if not rest:
            return web.json_response({"url": f"{self.url}/cdn/{node}", "display_phone_number": "+1 555 0100"})
        if rest == ["media"]:
            return web.json_response({"id": self.keep(self.take_file((await request.post())["file"])[1])})
        body = await request.json()
        chat = body.get("to") or f"recipient {body['recipient']}"
        content = body[body["type"]]
        if chat == MISSING or len(content.get("body", "")) > 4096:
            return error(100, "Invalid parameter")
        self.accepted.append(body)
        if self.fails_at_once:
            await self.report(body, "failed")
        if body["type"] != "text":
            self.files.append((content.get("filename"), self.blobs[content["id"]]))
            self.kinds.append(body["type"])
        return web.json_response({"messages": [{"id": self.show(chat, content.get("body", ""))}]})
