"""Calls to the API server."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from typing import cast
from urllib.parse import urlencode

import aiohttp
import orjson
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from yarl import URL

from webhook.backoff import Backoff
from webhook.kube import metrics
from webhook.kube.credentials import credentials_for
from webhook.kube.decoding import Fields, item_by_item, leniently, trimming
from webhook.kube.errors import ApiError, NotFound, Unreachable, api_error, is_transient
from webhook.kube.kubeconfig import Context, load_context
from webhook.kube.resources import Json
from webhook.kube.retry import retry
from webhook.kube.transport import Transport

TIMEOUT = 10.0
_CONNECT_TIMEOUT = 5.0
_READ_BACKOFF = Backoff(0.1)
_LONGEST_RETRY_AFTER = 30.0
_PAGE = 100  # A list holds one page of objects in memory at a time.
_PAGE_BYTES = 8 << 20
_SMALL_PAGE = 5  # Five of the largest objects that etcd accepts fit in _PAGE_BYTES.
_PASSWORD = re.compile(r"://.*@")  # aiohttp's errors quote a proxy's whole URL, and tenants may see them.
_NETWORK_ERRORS = (
    aiohttp.ClientError,
    OSError,
    EOFError,
    ProxyConnectionError,
    ProxyError,
    ProxyTimeoutError,
)

Query = Mapping[str, str]
Decode = Callable[[bytes], Json]


class _TooLarge(Exception):
    """The reply is longer than the caller will hold."""


class Kube:
    """One cluster. Reads are retried a few times. Writes are not, because they may be out of date by then."""

    def __init__(self, context: Context, transport: Transport, user_agent: str) -> None:
        self._transport = transport
        self._user_agent = user_agent
        self._decode: Decode = orjson.loads
        self.context = context.name
        self.server = context.cluster.server.rstrip("/")
        self.namespace = context.namespace

    def trimmed_to(self, fields: Fields) -> "Kube":
        """The same connection, for one kind of object, of which only those fields are decoded."""
        trimmed = copy(self)
        trimmed._decode = trimming(fields)
        return trimmed

    async def get(self, path: str, query: Query | None = None, *, timeout: float = TIMEOUT) -> Json:
        return await self._fetch(path, query, self._parse, timeout)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except NotFound:
            return None

    async def pages(self, path: str, query: Query | None = None) -> AsyncIterator[Json]:
        """One consistent list, a page at a time. Raises Expired if it takes too long to read.

        A page's items can be gone through only once.
        """
        paging = {**(query or {}), "limit": str(_PAGE)}
        parse = partial(item_by_item, parse=self._parse, parse_whole=partial(self._parse, whole=True))
        while True:
            try:
                page = await self._fetch(path, paging, parse, 3 * TIMEOUT, most_bytes=_PAGE_BYTES)
            except _TooLarge:
                page = await self._fetch(path, {**paging, "limit": str(_SMALL_PAGE)}, parse, 3 * TIMEOUT)
            paging["continue"] = page["metadata"].get("continue", "")
            yield page
            if not paging["continue"]:
                return

    async def items(self, path: str, query: Query | None = None) -> AsyncIterator[Json]:
        async for page in self.pages(path, query):
            for item in page.get("items") or ():
                yield item

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        timeout: float = TIMEOUT,
        most_bytes: int | None = None,
        parse: Decode | None = None,
        before_sending: Callable[[], None] | None = None,
    ) -> Json:
        """Make one call. `before_sending` runs at the last moment, and may raise to prevent it."""
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_TIMEOUT)
        data = None if body is None else orjson.dumps(body)
        async with self._open(method, path, query, limits, data, content_type, before_sending) as response:
            return (parse or self._parse)(await _read(response, most_bytes))

    async def stream(self, path: str, query: Query, *, silence: float) -> AsyncGenerator[list[Json], None]:
        """The JSON lines of a response, in the batches they arrive in. The first batch is empty."""
        limits = aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, connect=TIMEOUT, sock_read=silence)
        async with self._open("GET", path, query, limits) as response:
            yield []
            unfinished = b""
            while chunk := await response.content.read(1 << 18):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [self._parse(line) for line in lines if line]
                await asyncio.sleep(0)  # A full buffer would otherwise block the event loop.

    async def post_through_proxy(self, path: str, timeout: float) -> int:
        """Returns only the status code, because the rest of the reply is whatever a tenant's pod sent."""
        session, url = self._transport.session, URL(self.server + path, encoded=True)
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_TIMEOUT)
        options = await self._transport.request_options({"User-Agent": self._user_agent})
        try:
            async with session.post(url, timeout=limits, auto_decompress=False, **options) as response:
                return response.status
        except TimeoutError:
            raise Unreachable(f"no answer came through the API server within {timeout:g} seconds") from None
        except _NETWORK_ERRORS:
            raise Unreachable(f"the connection to the API server at {self.server} failed") from None
        finally:
            session.cookie_jar.clear()  # A pod's cookie would otherwise go with every later call.

    async def _fetch(
        self, path: str, query: Query | None, parse: Decode, timeout: float, most_bytes: int | None = None
    ) -> Json:
        attempt = partial(
            self.send, "GET", path, query=query, timeout=timeout, most_bytes=most_bytes, parse=parse
        )
        return await retry(attempt, is_transient, _READ_BACKOFF, attempts=3)

    def _parse(self, body: bytes, *, whole: bool = False) -> Json:
        try:
            return cast(Json, orjson.loads(body)) if whole else self._decode(body)
        except orjson.JSONDecodeError:
            try:
                return cast(Json, leniently(body))
            except ValueError as error:
                raise Unreachable(f"the API server at {self.server} did not answer in JSON") from error

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        limits: aiohttp.ClientTimeout,
        data: bytes | None = None,
        content_type: str = "application/json",
        before_sending: Callable[[], None] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = URL(f"{self.server}{path}?{urlencode(query)}" if query else self.server + path, encoded=True)
        headers = {"User-Agent": self._user_agent, "Accept": "application/json", "Content-Type": content_type}
        try:
            for may_renew in (True, False):
                options = await self._transport.request_options(headers)
                renewals = self._transport.renewals
                if before_sending:
                    before_sending()
                request = self._transport.session.request(method, url, data=data, timeout=limits, **options)
                async with request as response:
                    if response.status == 401 and may_renew:
                        await self._transport.renew(renewals)
                        continue
                    if response.status >= 300:
                        metrics.API_ERRORS.labels(str(response.status)).inc()
                        raise await _refusal(response)
                    yield response
                    return
        except _NETWORK_ERRORS as error:
            metrics.API_ERRORS.labels("unreachable").inc()
            cause = "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            cause = _PASSWORD.sub("://", cause)
            raise Unreachable(f"cannot reach the API server at {self.server}: {cause}") from None


async def _read(response: aiohttp.ClientResponse, most_bytes: int | None) -> bytes:
    if most_bytes is None:
        return await response.read()
    chunks, size = [], 0
    async for chunk, _ in response.content.iter_chunks():
        chunks.append(chunk)
        if (size := size + len(chunk)) > most_bytes:
            raise _TooLarge
    return b"".join(chunks)


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    body = await response.read()
    try:
        message = str(orjson.loads(body)["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        message = f"{response.status} {body[:200].decode(errors='replace') or response.reason}"
    wait = response.headers.get("Retry-After", "")
    retry_after = min(float(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0.0
    return api_error(response.status, message, retry_after)


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    user_agent: str,
) -> AsyncIterator[Kube]:
    chosen = load_context(kubeconfig, context)
    transport = Transport(kubeconfig, chosen, await credentials_for(chosen))
    async with transport.session:
        yield Kube(chosen, transport, user_agent)
