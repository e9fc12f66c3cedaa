"""What a client says of itself. None of it depends on its rows."""

from pydantic import Field

from qfraud.options import Options


class ClientStatus(Options):
    name: str = Field(max_length=64)
    backend: str = Field(max_length=200)
