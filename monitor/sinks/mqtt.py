"""The latest event of each subject as a retained MQTT message."""

import math
import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ..config.outputs import MqttConfig
from ..protocol.events import AlarmEvent, StatusEvent, StreamEvent
from ..protocol.labels import regime_key
from ..protocol.wire import Label
from ..transport.mqtt import Message, Session
from .mqtt_quarantine import Quarantine
from .outlet import EXPIRED, STATUS_SECONDS, Outlet, Refusals, TryLaterError, valid_until
from .wording import shorten

ONLINE_SECONDS = 5.0
"""`true` is repeated because the will of an earlier, half-open connection may arrive after it."""
MAX_SLASHES = 32
"""In a stream's name. Brokers hang up on a topic that is too deep."""
SHORTENED_BYTES = (512, 256, 128, 64, 32, 3)
"""Of each text in an alarm, tried in turn. Three are an ellipsis."""

_RESERVED = str.maketrans({"%": "%25", "+": "%2B", "#": "%23"})


def topic(event: StreamEvent, config: MqttConfig) -> str:
    """The stream comes last, so that the slashes in its name make no topic ambiguous."""
    head = f"{config.prefix}/{event.kind}"
    if event.kind == "quality":
        head += f"/{event.output}"
    elif event.kind == "alarm":
        head += f"/{event.name}/{'all' if event.output is None else event.output}"
    if event.kind != "status" and event.regime is not None:
        head += "@" + regime_key(event.regime).translate(_RESERVED).replace("/", "%2F")
    stream = event.stream.translate(_RESERVED)
    slashes = stream.count("/")
    if slashes >= MAX_SLASHES or head.count("/") + 1 + slashes > (config.max_slashes or math.inf):
        stream = stream.replace("/", "%2F")
    return f"{head}/{stream}"


class MqttOutlet(Outlet):
    batch = 100

    def __init__(self, config: MqttConfig) -> None:
        self._config = config
        self._online_topic = config.online_topic or f"{config.prefix}/online"
        self._quarantine = Quarantine()
        self._beats: dict[str, tuple[float, Label]] = {}
        """The time and the regime of each stream's latest status that was wanted."""

    def wants(self, event: StreamEvent) -> bool:
        """Of a large fleet's thousands of heartbeats a second, only those that renew a retained status."""
        if isinstance(event, StatusEvent):
            sent, regime = self._beats.get(event.stream, (-math.inf, None))
            if event.heartbeat and 0 <= event.time - sent < STATUS_SECONDS / 3 and event.regime == regime:
                return False
            self._beats[event.stream] = event.time, event.regime
        return True

    def connect(self) -> None:
        self._announced = -math.inf
        self._session = Session(self._config)
        try:
            self._session.connect(will=(self._online_topic, "false"))
        except OSError:
            self._quarantine.lift()
            raise

    def deliver(self, events: Sequence[StreamEvent]) -> Refusals:
        self._check_in()
        refusals: Refusals = {}
        together: dict[int, Message] = {}
        for place, event in enumerate(events):
            if (message := self._message(event)) is None:
                refusals[place] = EXPIRED
            elif reason := self._hold_back(message, urgent=event.kind == "alarm", alone=len(events) == 1):
                refusals[place] = reason
            elif self._quarantine.suspects(message):
                refusals |= self._publish(together) | self._publish({place: message})
                together = {}
            else:
                together[place] = message
        return refusals | self._publish(together)

    def disconnect(self) -> None:
        self._session.close()

    def _check_in(self) -> None:
        session = self._session
        try:
            session.poll(0)
            if time.monotonic() - self._announced > ONLINE_SECONDS:
                session.demand({session.retain(Message(self._online_topic, b"true")): self._online_topic})
                self._announced = time.monotonic()
        except OSError:
            self._quarantine.lift()
            raise

    def _message(self, event: StreamEvent) -> Message | None:
        """None if the event has expired. `stale` is never too late: it may have to replace a `good`."""
        seconds = valid_until(event) - time.time()
        if seconds <= 0:
            if not (isinstance(event, StatusEvent) and event.health == "stale"):
                return None
            seconds = 1
        expiry = math.ceil(seconds) if seconds < 2**31 else None
        message = Message(topic(event, self._config), msgspec.json.encode(event), expiry)
        return self._fitted(message, event) if isinstance(event, AlarmEvent) else message

    def _fitted(self, message: Message, alarm: AlarmEvent) -> Message:
        """An alarm that is over the broker's limit goes with its texts cut short, rather than not at all."""
        for size in SHORTENED_BYTES:
            if not self._session.misfit(message):
                break
            texts = {
                key: shorten(text, size) for key in ("message", "note", "by") if (text := getattr(alarm, key))
            }
            message = message._replace(payload=msgspec.json.encode(replace(alarm, **texts)))
        return message

    def _hold_back(self, message: Message, urgent: bool, alone: bool) -> str | None:
        return self._session.misfit(message) or self._quarantine.holds(message, urgent, alone)

    def _publish(self, messages: dict[int, Message]) -> Refusals:
        session, requests = self._session, {}
        try:
            for place, message in messages.items():
                requests[place] = session.retain(message)
            session.wait(requests.values())
        except OSError as error:
            unanswered = [m for place, m in messages.items() if not session.has_answered(requests.get(place))]
            raise TryLaterError(self._quarantine.blame(unanswered, str(error)), seconds=0) from None
        refusals = {}
        for place, message in messages.items():
            if refusal := session.refusal(requests[place], message.topic):
                refusals[place] = refusal
            else:
                self._quarantine.acquit(message)
        return refusals
