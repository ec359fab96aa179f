"""The base of every table in the configuration file."""

import tomllib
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

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""A list of texts may be given as its only item."""


class Section(BaseModel):
    """A table whose keys are all known and whose values are never coerced."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path, fill_in: Callable[[str], str] = str) -> Self:
        """From a TOML file, whose text goes through `fill_in` first. An InputError lists every fault."""
        try:
            table = tomllib.loads(fill_in(path.read_text("utf-8-sig")))
            return cls.model_validate(table, context={"folder": path.absolute().parent})
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        except ValidationError as error:
            raise InputError("\n  ".join([f"{path} is wrong:", *problems(error)])) from None


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


ConfigPath = Annotated[Path, Field(strict=False), AfterValidator(_beside_the_file)]
"""A path relative to the configuration file, whose folder is validation context `folder`."""
