"""Discord's REST API and gateway on loopback, with its limits, for the unmodified discord.py."""

import asyncio
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import discord
import yarl
from aiohttp import web

TOKEN = "a.fake.token"
BOT, GUILD, OTHER_GUILD, OWNER = 1, 100, 200, 9
GENERAL, MODS, SECRET, FORUM, THREAD, ELSEWHERE = 101, 102, 103, 104, 105, 201
BOT_ROLE, MOD_ROLE, TRUSTED_ROLE = 151, 152, 153
VIEW = discord.Permissions(view_channel=True).value
EVERYDAY = discord.Permissions(view_channel=True, send_messages=True, embed_links=True)
DM_OFFSET = 10**6  # a user's DM channel has their id plus this

Json = dict[str, Any]


class Refused(Exception):  # noqa: N818
    def __init__(self, status: int, code: int = 0) -> None:
        self.status, self.code = status, code


@dataclass
class Fault:
    method: str
    pattern: str
    status: int | None = None
    code: int = 0
    times: int = 1
    after: bool = False  # the request takes effect, and then fails
    then: Callable[[], Awaitable[object]] | None = None  # awaited before the answer


def user(number: int | str, **more: Any) -> Json:
    return {
        "id": str(number),
        "username": f"user{number}",
        "discriminator": "0",
        "avatar": None,
    } | more


def member(*roles: int, **more: Any) -> Json:
    return {"roles": list(map(str, roles)), "flags": 0, "joined_at": None} | more


def thread(number: int, parent: int, name: str = "a thread", kind: int = 11) -> Json:
    metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": now()}
    counts = {"message_count": 0, "member_count": 0, "owner_id": "5", "guild_id": str(GUILD)}
    own = {"id": str(number), "parent_id": str(parent), "name": name, "type": kind}
    return own | counts | {"thread_metadata": metadata}


def now() -> str:
    return discord.utils.utcnow().isoformat()


def point_client_at(url: str, patch: Callable[[Any, str, Any], object] = setattr) -> None:
    patch(discord.http.Route, "BASE", f"{url}/api/v10")
    patch(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", yarl.URL(f"ws{url[4:]}/"))
    patch(discord.Asset, "BASE", url)


def _json(value: object, status: int = 200, headers: Json | None = None) -> web.Response:
    body = json.dumps(value).encode()
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


class FakeDiscord:
    def __init__(self, granted: discord.Permissions) -> None:
        self.granted = granted  # the bot's permissions
        self.heartbeat_ms, self.heartbeats, self.content_intent = 41_250, list[float](), True
        self.messages, self.webhooks = dict[str, Json](), dict[str, Json]()
        self.files, self.closed_dms = dict[str, bytes](), set[int]()
        self.timeouts, self.renamed = dict[int, str](), dict[int, str]()
        self.answers = defaultdict[str, list[Json]](list)  # by interaction token
        self.faults, self.commands = list[Fault](), list[Json]()
        self.requests, self.violations = list[str](), list[str]()
        self._sent, self._count = list[str](), itertools.count()
        self._socket: web.WebSocketResponse | None = None

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=25 * 2**20)
        app.router.add_get("/", self._gateway)
        app.router.add_get("/files/{id}", self._file)
        app.router.add_route("*", "/api/v10{path:.*}", self._rest)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    # What people do.

    async def say(
        self,
        content: str,
        channel: int = GENERAL,
        author: int = 5,
        roles: Iterable[int] = (),
        **more: Any,
    ) -> Json:
        people = {"author": user(author), "member": member(*roles, nick=more.pop("nick", None))}
        return await self._create(channel, {"content": content} | people | more)

    async def edit(self, message: Json, **changes: Any) -> None:
        message |= changes
        await self.dispatch("MESSAGE_UPDATE", message)

    def attachment(self, name: str, content: bytes) -> Json:
        self.files[number := self._id()] = content
        url = f"{self.url}/files/{number}"
        return {"id": number, "filename": name, "size": len(content), "url": url, "proxy_url": url}

    async def interact(
        self,
        kind: int,
        data: Json,
        who: int = 5,
        rights: discord.Permissions = EVERYDAY,
        channel: int = GENERAL,
        **more: Any,
    ) -> list[Json]:
        """Returns the list that the bot's answers will appear in."""
        token = self._id()
        payload = {
            "id": token,
            "token": token,
            "application_id": str(BOT),
            "type": kind,
            "version": 1,
            "guild_id": str(self._guild_of(channel)),
            "channel": {"id": str(channel), "type": 0, "name": "here", "position": 0},
            "member": member(user=user(who), permissions=str(rights.value)),
            "attachment_size_limit": 10 * 2**20,
            "data": data,
        }
        await self.dispatch("INTERACTION_CREATE", payload | more)
        return self.answers[token]

    def posted(self, channel: int | str) -> list[Json]:
        return [each for each in self.messages.values() if each["channel_id"] == str(channel)]

    # The gateway.

    async def dispatch(self, name: str, data: Json) -> None:
        self._sent.append(json.dumps({"op": 0, "t": name, "s": len(self._sent) + 1, "d": data}))
        if self._socket and not self._socket.closed:
            await self._socket.send_str(self._sent[-1])

    async def ask_to_reconnect(self) -> None:
        socket, self._socket = self._socket, None
        assert socket
        await socket.send_json({"op": 7, "d": None})

    async def _gateway(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
        async for frame in socket:
            payload = json.loads(frame.data)
            if payload["op"] == 1:
                self.heartbeats.append(asyncio.get_running_loop().time())
                await socket.send_json({"op": 11})
            elif payload["op"] == 2 and not self.content_intent:
                await socket.close(code=4014)
            elif payload["op"] == 2:
                self._socket, self._sent = socket, []
                await self._identify(payload["d"])
            elif payload["op"] == 6:
                # One more than was missed: Discord may repeat an event.
                for missed in self._sent[payload["d"]["seq"] - 1 :]:
                    await socket.send_str(missed)
                self._socket = socket
                await self.dispatch("RESUMED", {})
        return socket

    async def _identify(self, given: Json) -> None:
        ready = {
            "user": user(BOT, bot=True),
            "session_id": "session",
            "shard": given.get("shard", [0, 1]),
            "resume_gateway_url": f"ws{self.url[4:]}/",
            "guilds": [{"id": str(each), "unavailable": True} for each in (GUILD, OTHER_GUILD)],
        }
        await self.dispatch("READY", ready)
        for each in (GUILD, OTHER_GUILD):
            await self.dispatch("GUILD_CREATE", self._guild(each))

    def _guild(self, number: int) -> Json:
        def channel(channel_id: int, *viewers: int, kind: int = 0) -> Json:
            rules = [{"id": str(who), "type": 0, "allow": VIEW, "deny": 0} for who in viewers]
            rules += [{"id": str(number), "type": 0, "allow": 0, "deny": VIEW}] * bool(viewers)
            named = {"id": str(channel_id), "name": f"channel{channel_id}", "position": 0}
            return named | {"type": kind, "permission_overwrites": rules}

        rights = {
            number: EVERYDAY.value,
            BOT_ROLE: self.granted.value,
            MOD_ROLE: 0,
            TRUSTED_ROLE: 0,
        }
        roles = [{"id": str(role), "name": "role", "permissions": rights[role]} for role in rights]
        roles[1]["tags"] = {"bot_id": str(BOT)}
        channels = [
            channel(GENERAL),
            channel(MODS, MOD_ROLE, BOT_ROLE),
            channel(SECRET, TRUSTED_ROLE, BOT_ROLE),
            channel(FORUM, kind=15),
        ]
        return {
            "id": str(number),
            "name": "Test server",
            "owner_id": str(OWNER),
            "unavailable": False,
            "roles": roles,
            "channels": channels if number == GUILD else [channel(ELSEWHERE)],
            "threads": [thread(THREAD, GENERAL)] if number == GUILD else [],
            "members": [member(BOT_ROLE, user=user(BOT, bot=True))],
        }

    # REST.

    async def _file(self, request: web.Request) -> web.Response:
        content = self.files.get(request.match_info["id"])
        return web.Response(body=content, status=404 if content is None else 200)

    async def _rest(self, request: web.Request) -> web.Response:
        method, path = request.method, request.match_info["path"]
        self.requests.append(f"{method} {path}")
        body = await self._body(request)
        live = (
            f for f in self.faults if f.times and f.method == method and re.search(f.pattern, path)
        )
        fault = next(live, Fault("", ""))
        fault.times -= 1
        try:
            if not path.startswith(("/webhooks", "/interactions")):
                self._require(request.headers["Authorization"] == f"Bot {TOKEN}", 401)
            if fault.after or not fault.status:
                result = await self._route(f"{method} {path}", body, request.query)
            if fault.then:
                await fault.then()
            self._require(not fault.status, fault.status or 0, fault.code)
        except Refused as refusal:
            error = {"message": "refused", "code": refusal.code, "retry_after": 0.05}
            return _json(error, refusal.status, {"Via": "1.1 fake"})
        return web.Response(status=204) if result is None else _json(result)

    async def _body(self, request: web.Request) -> Any:
        if request.content_type != "multipart/form-data":
            return await request.json() if request.can_read_body else {}
        form: Any = await request.post()
        uploads = [
            (each.filename, each.file.read()) for name, each in form.items() if "files" in name
        ]
        attachments = [self.attachment(*upload) for upload in uploads]
        body = json.loads(form["payload_json"])
        (body.get("data") or body)["attachments"] = attachments
        return body

    async def _route(self, line: str, body: Any, query: Mapping[str, str]) -> object:
        routes: dict[str, Callable[..., object]] = {
            r"GET /users/@me": lambda: user(BOT, bot=True),
            r"GET /oauth2/applications/@me": self._application,
            r"GET /gateway/bot": self._shards,
            r"PUT /applications/\d+/commands": lambda: self._register(body),
            r"POST /users/@me/channels": lambda: self._open_dm(int(body["recipient_id"])),
            r"POST /channels/\d+/typing": lambda: None,
            r"POST /channels/(\d+)/messages": lambda at: self._send(int(at), body),
            r"GET /channels/(\d+)/messages": lambda at: self._history(at, int(query["after"])),
            r"GET /channels/\d+/messages/(\d+)": self._find,
            r"DELETE /channels/\d+/messages/(\d+)": self._delete,
            r"POST /channels/\d+/messages/bulk-delete": lambda: self._bulk(body["messages"]),
            r"PATCH /channels/(\d+)": lambda at: self._rename(int(at), body["name"]),
            r"GET /channels/(\d+)/webhooks": self._webhooks_in,
            r"POST /channels/(\d+)/webhooks": self._make_webhook,
            r"(?:GET|PATCH) /guilds/\d+/members/(\d+)": lambda who: self._member(int(who), body),
            r"POST /interactions/\d+/(\d+)/callback": lambda token: self._callback(token, body),
            rf"(?:POST|PATCH) /webhooks/{BOT}/(\d+).*": lambda token: self._follow_up(token, body),
            r"POST /webhooks/(\d+)/\w+": lambda hook: self._execute(hook, body, query),
            r"DELETE /webhooks/\d+/\w+/messages/(\d+)": lambda at: self.messages.pop(at) and None,
        }
        for pattern, handle in routes.items():
            if match := re.fullmatch(pattern, line):
                result = handle(*match.groups())
                return await result if asyncio.iscoroutine(result) else result
        self.violations.append(f"unknown route {line}")
        raise Refused(404)

    def _application(self) -> Json:
        texts = dict.fromkeys(("name", "description", "verify_key"), "bot")
        flags = {"bot_public": True, "bot_require_code_grant": False, "icon": None}
        return {"id": str(BOT), "owner": user(OWNER)} | texts | flags

    def _register(self, commands: list[Json]) -> list[Json]:
        self.commands += commands
        return []

    def _shards(self) -> Json:
        limit = dict.fromkeys(("total", "remaining", "reset_after", "max_concurrency"), 1)
        return {"url": f"ws{self.url[4:]}/", "shards": 1, "session_start_limit": limit}

    def _open_dm(self, who: int) -> Json:
        return {"id": str(who + DM_OFFSET), "type": 1, "recipients": [user(who)]}

    async def _send(self, channel: int, body: Json) -> Json:
        self._require(channel - DM_OFFSET not in self.closed_dms, 403, 50007)
        return await self._create(channel, self._checked(body) | {"author": user(BOT, bot=True)})

    def _history(self, channel: str, after: int) -> list[Json]:
        return [each for each in self.posted(channel) if int(each["id"]) > after][::-1]

    def _find(self, message_id: str) -> Json:
        self._require(message_id in self.messages, 404, 10008)
        return self.messages[message_id]

    def _delete(self, message_id: str) -> None:
        own = self._find(message_id)["author"]["id"] == str(BOT)
        self._require(own or self.granted.manage_messages, 403, 50013)
        del self.messages[message_id]

    def _bulk(self, message_ids: list[str]) -> None:
        self._require(self.granted.manage_messages, 403, 50013)
        self._require(2 <= len(message_ids) <= 100, 400, 50016)
        for message_id in message_ids:
            self.messages.pop(str(message_id), None)

    def _rename(self, channel: int, name: str) -> Json:
        self.renamed[channel] = name
        return thread(channel, FORUM, name)

    def _webhooks_in(self, channel: str) -> list[Json]:
        self._require(self.granted.manage_webhooks, 403, 50013)
        return [each for each in self.webhooks.values() if each["channel_id"] == channel]

    def _make_webhook(self, channel: str) -> Json:
        self._require(len(self._webhooks_in(channel)) < 15, 400, 30007)
        own: Json = {"id": self._id(), "type": 1, "token": "secret", "user": user(BOT, bot=True)}
        return self.webhooks.setdefault(own["id"], own | {"channel_id": channel})

    async def _execute(self, hook: str, body: Json, query: Mapping[str, str]) -> Json:
        self._require(hook in self.webhooks, 404, 10015)
        name = body["username"]
        self._require(
            len(name) <= 80 and not re.search("(?i)clyde|discord|^here$|@", name), 400, 50035
        )
        channel = int(query.get("thread_id") or self.webhooks[hook]["channel_id"])
        self._require(channel != FORUM, 400, 220001)
        sender = {"author": user(hook, username=name, bot=True), "webhook_id": hook}
        return await self._create(
            channel, self._checked(body) | sender | {"application_id": str(BOT)}
        )

    def _member(self, who: int, body: Json) -> Json:
        if body:
            self._require(who != OWNER and self.granted.moderate_members, 403, 50013)
            self.timeouts[who] = body["communication_disabled_until"]
        return member(user=user(who))

    def _callback(self, token: str, body: Json) -> Json:
        if body["type"] == 4:
            self.answers[token].append(self._checked(body["data"]))
        return {"interaction": {"id": token}}

    def _follow_up(self, token: str, body: Json) -> Json:
        self.answers[token].append(self._checked(body))
        return self._message(GENERAL, {"author": user(BOT, bot=True)})

    def _checked(self, body: Json) -> Json:
        embeds, content = body.get("embeds") or [], body.get("content") or ""
        sizes = [len(content) / 2000, sum(len(discord.Embed.from_dict(e)) for e in embeds) / 6000]
        sizes += (len(f["value"]) / 1024 for embed in embeds for f in embed.get("fields", ()))
        if max(sizes) > 1:
            self.violations.append("too long")
            raise Refused(400, 50035)
        if content and body.get("allowed_mentions") != {"parse": []}:
            self.violations.append("it may ping")
        kept = ("content", "embeds", "components", "attachments", "flags")
        return {name: body[name] for name in kept if body.get(name)}

    def _message(self, channel: int, fields: Json) -> Json:
        home = {"guild_id": str(self._guild_of(channel))} if channel < DM_OFFSET else {}
        blank = {
            "type": 0,
            "content": "",
            "attachments": [],
            "mentions": [],
            "embeds": [],
            "edited_timestamp": None,
        }
        return {"id": self._id(), "channel_id": str(channel)} | blank | home | fields

    async def _create(self, channel: int, fields: Json) -> Json:
        message = self._message(channel, fields)
        self.messages[message["id"]] = message
        await self.dispatch("MESSAGE_CREATE", message)
        return message

    def _id(self) -> str:
        return str(discord.utils.time_snowflake(discord.utils.utcnow()) + next(self._count))

    @staticmethod
    def _guild_of(channel: int) -> int:
        return OTHER_GUILD if channel == ELSEWHERE else GUILD

    @staticmethod
    def _require(condition: object, status: int, code: int = 0) -> None:
        if not condition:
            raise Refused(status, code)
