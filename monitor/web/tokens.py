"""The tokens that admit operators and readers."""

import enum
import hmac
import re
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..access import read_private
from ..errors import InputError, RunError
from .config import HttpConfig


class Role(enum.IntEnum):
    NOBODY = 0
    READER = 1
    OPERATOR = 2


def read_token(path: Path) -> str:
    """The token in a file that is not open to every user."""
    try:
        token = read_private(path).strip()
    except ValueError as error:
        raise InputError(f"the HTTP token: {error}") from None
    if not re.fullmatch(rb"[!-~]{16,512}", token):
        raise InputError(f"{path} must hold one token of 16 to 512 ASCII characters, without spaces")
    return token.decode()


def _create_token(path: Path) -> None:
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # mode 0600
            file.write(secrets.token_urlsafe(32) + "\n")
        Path(file.name).replace(path)
    except OSError as error:
        raise RunError(f"cannot write a token to {path}: {error.strerror}") from None


@dataclass(frozen=True)
class Tokens:
    operator: str = field(repr=False)
    reader: str | None = field(repr=False)

    @classmethod
    def load(cls, config: HttpConfig, state_dir: Path) -> Self:
        """Read the tokens. The default one is made once and kept, so that it outlives a restart."""
        path = config.token_path(state_dir)
        if config.token_file is None and not path.exists():
            _create_token(path)
        tokens = cls(read_token(path), read_token(config.read_token_file) if config.read_token_file else None)
        if tokens.reader == tokens.operator:
            raise InputError("http.read_token_file holds the operator's token, so readers could act")
        return tokens

    def role(self, authorization: str) -> Role:
        """What the bearer of an Authorization header may do."""
        scheme, _, offered = authorization.partition(" ")
        for token, role in ((self.operator, Role.OPERATOR), (self.reader, Role.READER)):
            if token and scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token.encode()):
                return role
        return Role.NOBODY
