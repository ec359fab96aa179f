"""Reading a TOML file that a person has typed."""

import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError

_PASTED = re.compile("[\u00a0\u200b\u202f\u3000“”‘’„−–]")
"""From a word processor or a web page. They look like the space, quote or minus that TOML needs."""


def read_toml(path: Path, fill_in: Callable[[str], str] = str) -> dict[str, Any]:
    """The file's text goes through `fill_in` first. No error quotes it, as it may hold a secret."""
    try:
        text = fill_in(path.read_text("utf-8-sig"))
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        pasted = line and _PASTED.search(text.split("\n")[int(line[1]) - 1])
        hint = f"; that line has a {unicodedata.name(pasted[0]).lower()}, so type it anew" if pasted else ""
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
