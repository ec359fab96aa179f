"""The base of every table in the configuration file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from firmon.core.settings import problems

from ..errors import InputError
from .toml import read_toml

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""A list of texts may be given as its only item."""


class Section(BaseModel):
    """A table whose keys are all known and whose values are never coerced."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path, fill_in: Callable[[str], str] = str) -> Self:
        """From a file, as `read_toml` reads it. An InputError lists every fault."""
        try:
            return cls.model_validate(read_toml(path, fill_in), context={"folder": path.absolute().parent})
        except ValidationError as error:
            raise InputError("\n  ".join([f"{path} is wrong:", *problems(error)])) from None


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


ConfigPath = Annotated[Path, Field(strict=False), AfterValidator(_beside_the_file)]
"""A path relative to the configuration file, whose folder is validation context `folder`."""
