"""The settings that choose a backend. Each client has its own."""

from pydantic import Field, field_validator

from qfraud.options import Options, one_of

BACKENDS = {
    "exact": "qfraud.backends.exact:ExactBackend",
    "lightning.qubit": "qfraud.backends.lightning:LightningBackend",
}


class BackendChoice(Options):
    backend: str = Field("exact", description=f"what runs the circuits: {', '.join(BACKENDS)}")

    _known_backend = field_validator("backend")(one_of(BACKENDS))

    def __str__(self) -> str:
        return self.backend
