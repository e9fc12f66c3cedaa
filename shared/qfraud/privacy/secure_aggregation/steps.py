"""What passes between the server and a member in each step of a sum."""

from pydantic import ConfigDict, Field

from qfraud.core.options import Options
from qfraud.privacy.secure_aggregation.keys import KEY_BYTES


class Step(Options):
    """A message or stored state of the protocol. Its bytes are base64 in JSON."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Greeting(Step):
    """A member's public key for envelopes, the same in all of its sums."""

    key: bytes = Field(min_length=KEY_BYTES, max_length=KEY_BYTES)
    signature: bytes = Field(b"", max_length=256)  # by the key in its kit, if it has one


class Invitation(Step):
    """The server's call to deal, with the public keys of the member and its neighbours."""

    sum_id: str
    circle: list[str]
    keys: dict[str, bytes]
    signatures: dict[str, bytes] = Field(default_factory=dict)


class Dealt(Step):
    """A member's envelope for each neighbour."""

    envelopes: dict[str, bytes]


class Delivery(Step):
    """The server's call to mask, with the envelope from each neighbour."""

    sum_id: str
    envelopes: dict[str, bytes]


class Closing(Step):
    """The server's call to unmask. The survivors, whose vectors arrived, must be all members."""

    sum_id: str
    survivors: list[str]


class Revealed(Step):
    """A member's shares of its own seed and of its neighbours'."""

    shares: dict[str, bytes]  # none, if the member does not know the sum


class Padded(Step):
    """A sum that the server has unmasked, and whose pad only the members can take off."""

    sum_id: str
    total: bytes = b""  # on the wire it goes beside the step, and not as base64
