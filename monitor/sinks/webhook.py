"""Events as HTTP POSTs of JSON."""

import re
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from urllib.parse import unquote

import httpx
import msgspec

from ..config.hosts import is_loopback
from ..config.outputs import WebhookConfig
from ..config.secrets import read_secret
from ..protocol.events import AlarmEvent, StreamEvent, Subject
from .formats import FORMATS, Update
from .outlet import Outlet, Refusals, TryLaterError

ABOUT_THE_EVENT = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
}
SERVER_ERRORS = 10
"""Answers of 500 in a row after which the event may be the cause, and steps aside for those behind it."""
LONGEST_RETRY_AFTER = 3600.0
"""A receiver with a wrong clock must not hold back alarms for days."""
ANSWER_BYTES, QUOTED_CHARACTERS = 4096, 300
KEEPALIVE_SECONDS = 1.0
"""A burst of events shares a connection. It is dropped before a server would drop it."""


class Webhook(Outlet):
    def __init__(self, config: WebhookConfig, told: Mapping[Subject, AlarmEvent]) -> None:
        self._config, self._told = config, told
        self._format = FORMATS[config.format](config)
        self.batch, self.repeat_seconds = self._format.batch, self._format.repeat_seconds
        self._server_errors = 0
        self._tls = config.tls() if config.encrypted else _usual_tls()
        self._url = httpx.URL(config.url)
        self._client: httpx.Client | None = None

    def wants(self, event: StreamEvent) -> bool:
        return event.kind in self._config.kinds

    def shows(self, event: StreamEvent) -> bool:
        return isinstance(event, AlarmEvent) and self._format.shows(event)

    def connect(self) -> None:
        # It follows no redirect: that would turn the POST into a GET, and take the token elsewhere.
        self._client = httpx.Client(
            headers={
                "Content-Type": "application/json",
                "User-Agent": "firmon",
                "Accept-Encoding": "identity",
            },
            verify=self._tls,
            trust_env=not is_loopback(self._url.host),  # the environment's proxies
            timeout=self._config.timeout,
            limits=httpx.Limits(keepalive_expiry=KEEPALIVE_SECONDS),
        )

    def deliver(self, events: Sequence[StreamEvent]) -> Refusals:
        if not events:
            return {}
        # Read each time, so that it can be replaced under a running daemon.
        token = read_secret(self._config.token_file) if self._config.token_file else None
        for body in self._format.bodies(events, self._updates(events), token):
            if refusal := self._post(body, token):
                return dict.fromkeys(range(len(events)), refusal)
        return {}

    def disconnect(self) -> None:
        if self._client:
            self._client.close()

    def _updates(self, events: Sequence[StreamEvent]) -> list[Update]:
        updates, latest = [], dict[Subject, AlarmEvent]()
        for event in events:
            if isinstance(event, AlarmEvent):
                subject = event.subject
                updates.append(Update(latest.get(subject) or self._told.get(subject), event))
                latest[subject] = event
        return updates

    def _post(self, body: object, token: str | None) -> str | None:
        """Return why this body is refused. Raise if the receiver would take no other either."""
        assert self._client
        headers = {"Authorization": f"Bearer {token}"} if token and self._format.bearer else {}
        with self._client.stream(
            "POST", self._url, content=msgspec.json.encode(body), headers=headers
        ) as response:
            answer = self._read(response)
        status = self._format.status(response.status_code, answer)
        if 200 <= status < 300:
            self._server_errors = 0
            return None
        words = _quote(answer, f"{self._config.address.path} {self._config.address.query} {token or ''}")
        reason = f"the receiver answers with HTTP status {status}" + (f": {words}" if words else "")
        if (seconds := _retry_after(response.headers)) is not None:
            raise TryLaterError(reason, seconds)
        if status == HTTPStatus.INTERNAL_SERVER_ERROR:
            self._server_errors += 1
            if self._server_errors >= SERVER_ERRORS:
                return reason
        if status in ABOUT_THE_EVENT:
            return reason
        raise ConnectionError(reason)

    def _read(self, response: httpx.Response) -> str:
        """The start of an answer, which may be endless, slow or broken off. Its status counts regardless."""
        start, deadline = b"", time.monotonic() + self._config.timeout
        with suppress(httpx.TransportError):
            for piece in response.iter_raw():
                start += piece
                if len(start) > ANSWER_BYTES or time.monotonic() > deadline:
                    break
        return start[:ANSWER_BYTES].decode(errors="replace")


@cache
def _usual_tls() -> ssl.SSLContext:
    """For a proxy. Loading the authorities is slow, and holds up the daemon's loop."""
    return httpx.create_ssl_context()


def _quote(answer: str, secrets: str) -> str:
    """A receiver's words for the log. They may echo the URL or the token, escaped in any way or cut short.

    Escaping leaves letters and digits alone, so each run of them that is part of a secret is left out.
    """
    secrets = f"{secrets} {unquote(secrets)}".lower()
    pieces = re.findall(r"[^\W_]{4,}", secrets)

    def hide(run: re.Match[str]) -> str:
        word = run[0].lower()
        return "***" if word in secrets or any(piece in word for piece in pieces) else run[0]

    return " ".join(re.sub(r"[^\W_]{4,}", hide, answer).split())[:QUOTED_CHARACTERS]


def _retry_after(headers: httpx.Headers) -> float | None:
    """The seconds that the header asks for. A date is held against the receiver's own clock, if given."""
    wanted = headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wanted):
        return min(float(wanted), LONGEST_RETRY_AFTER)
    if (until := _unix_time(wanted)) is None:
        return None
    return min(until - (_unix_time(headers.get("Date", "")) or time.time()), LONGEST_RETRY_AFTER)


def _unix_time(http_date: str) -> float | None:
    try:
        date = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
