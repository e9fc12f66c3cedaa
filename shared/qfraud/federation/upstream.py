"""What both apps need under upstream Flower, where settings come as a dictionary of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qfraud.core.errors import InputError
from qfraud.core.files import read_toml


class UpstreamConfig:
    """A run's or a node's config. Its key `config` may name a TOML file with more settings."""

    def __init__(self, values: Mapping[str, Any], option: str) -> None:
        self._option = option
        self.rest = {key.replace("-", "_"): value for key, value in values.items() if value != ""}
        for path in self.paths("config", required=False):
            self.rest = read_toml(path) | self.rest

    def take(self, key: str) -> Any:
        if key not in self.rest:
            raise InputError(f"{self._option} needs a value for {key}")
        return self.rest.pop(key)

    def paths(self, key: str, *, required: bool = True) -> list[Path]:
        value = self.take(key) if required else self.rest.pop(key, [])
        paths = [Path(str(one)) for one in (value if isinstance(value, list) else [value])]
        if not all(path.is_absolute() for path in paths):
            raise InputError(f"{key} in {self._option} should be an absolute path")
        return paths
