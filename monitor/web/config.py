"""The `[http]` table of the configuration file."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from ..hosts import is_loopback, split_address
from ..section import ConfigPath, Section


class HttpConfig(Section):
    """Where the dashboard, the API and the metrics are served, and to whom."""

    bind: str = Field("127.0.0.1:8750", description="HOST:PORT; port 0 picks a free one.")
    token_file: ConfigPath | None = Field(
        None, description="Holds the operator's token. By default one is made in the storage folder."
    )
    read_token_file: ConfigPath | None = Field(None, description="Holds a second token that can only read.")
    tls_cert: ConfigPath | None = Field(None, description="PEM certificate chain; turns on HTTPS.")
    tls_key: ConfigPath | None = Field(None, description="Its PEM private key, unencrypted.")
    hosts: list[Annotated[str, Field(pattern=r"^[a-z0-9._-]+$")]] = Field(
        [], description="Lower-case names under which a proxy serves a loopback daemon."
    )

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.bind)

    @property
    def loopback(self) -> bool:
        return is_loopback(self.address[0])

    @property
    def exposed(self) -> bool:
        """Other machines can reach the server, directly or through a proxy, so reading needs a token."""
        return not self.loopback or bool(self.hosts)

    def token_path(self, state_dir: Path) -> Path:
        return self.token_file or state_dir / "token"

    def url(self, port: int) -> str:
        """The address at which this machine reaches the server, once it is bound to `port`."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address[0], self.address[0])
        return f"{'https' if self.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    @field_validator("bind")
    @classmethod
    def _bind(cls, bind: str) -> str:
        split_address(bind)
        return bind

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key must be given together")
        return self
