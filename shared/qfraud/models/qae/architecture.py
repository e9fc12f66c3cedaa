"""What a user can set for FiD-QAE, and what its plan records."""

from pydantic import Field

from qfraud.core.options import Options
from qfraud.model_api.plan import Architecture


class QaeSettings(Options):
    trash_qubits: int | None = Field(None, ge=1, description="qubits that the autoencoder discards")


class QaeArchitecture(Architecture):
    trash_qubits: int = Field(1, ge=1, lt=12)

    @property
    def kept_amplitudes(self) -> int:
        return 1 << self.qubits - self.trash_qubits
