"""What an operator may post, and the actions on single streams that it stands for."""

from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field
from starlette.exceptions import HTTPException

from ..errors import InputError
from ..protocol.events import Verb
from ..protocol.service import Action, Service, StreamView
from .exchange import Index, Parameters, find_stream
from .standing import AlarmFilter

MAX_SHELF_SECONDS = 366 * 86400


def _or_none(text: str | None) -> str | None:
    return (text or "").strip() or None


class Body(Parameters):
    model_config = ConfigDict(strict=True)

    stream: str = Field(max_length=1024)
    seen: Index | None = None
    by: Annotated[str | None, Field(max_length=100), AfterValidator(_or_none)] = None
    note: Annotated[str | None, Field(max_length=1000), AfterValidator(_or_none)] = None

    def actions(self, service: Service) -> list[Action]:
        name = find_stream(service, self.stream).name
        return [Action("rebaseline", name, seen=self.seen, by=self.by, note=self.note)]


class _OnAlarms(Body):
    """`stream` is a name or, if no stream has that name, a glob."""

    alarm: str | None = None
    output: Index | None = None
    regime: Annotated[str, Field(max_length=255)] | int | None = None
    glob: bool = True

    def _action(self, verb: Verb, stream: str, **fields: Any) -> Action:
        shared = {key: getattr(self, key) for key in ("alarm", "output", "regime", "seen", "by", "note")}
        return Action(verb, stream, **shared | fields)

    def _views(self, service: Service) -> list[StreamView]:
        try:
            views = [service.stream(self.stream)]
        except KeyError:
            views = [view for view in service.streams() if self.glob and fnmatchcase(view.name, self.stream)]
        if not views:
            raise HTTPException(404, f"there is no stream named {self.stream!r}, nor one that it matches")
        if not (views := [view for view in views if (self.output or 0) < view.settings.outputs]):
            raise InputError(f"{self.stream} has no output {self.output}")
        return views


class _Ack(_OnAlarms, AlarmFilter):
    def actions(self, service: Service) -> list[Action]:
        whole, views = self._action("ack", self.stream), self._views(service)
        chosen = self.select(alarm for view in views for alarm in view.alarms if not alarm.acknowledged)
        return [
            self._action("ack", a.stream, alarm=a.name, output=a.output, regime=a.regime, seen=a.occurrence)
            for a in chosen
            if whole.names(a) and whole.has_seen(a)
        ]


class _Shelve(_OnAlarms):
    seconds: float = Field(ge=0, le=MAX_SHELF_SECONDS)

    def actions(self, service: Service) -> list[Action]:
        views = self._views(service)
        if self.seen is not None and len(views) > 1:
            raise InputError("seen: can shelve one stream only")
        return [self._action("shelve", view.name, seconds=self.seconds) for view in views]


BODIES: dict[Verb, type[Body]] = {"ack": _Ack, "shelve": _Shelve, "rebaseline": Body}
