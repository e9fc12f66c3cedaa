"""What passes between the server and a member in each step of a sum."""

from pydantic import ConfigDict, Field

from qfraud.core.options import Options
from qfraud.privacy.secure_aggregation import MAX_MEMBERS
from qfraud.privacy.secure_aggregation.keys import KEY_BYTES


class Step(Options):
    """A message or stored state of the protocol. Its bytes are base64 in JSON."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Greeting(Step):
    """A member's public key for envelopes, the same in all of its sums."""

    key: bytes = Field(min_length=KEY_BYTES, max_length=KEY_BYTES)


class Invitation(Step):
    """The server's call to deal, with the public keys of the member and its neighbours."""

    sum_id: str
    circle: list[str]
    keys: dict[str, bytes]


class Dealt(Step):
    """A member's public mask key, and an envelope of shares for each neighbour."""

    mask_key: bytes = Field(min_length=KEY_BYTES, max_length=KEY_BYTES)
    min_group: int = Field(ge=2, le=MAX_MEMBERS)
    envelopes: dict[str, bytes]


class Delivery(Step):
    """The server's call to mask, with the envelope from each neighbour that dealt."""

    sum_id: str
    envelopes: dict[str, bytes]


class Closing(Step):
    """The server's call to unmask. The survivors are those whose vectors arrived."""

    sum_id: str
    survivors: list[str]


class Revealed(Step):
    """For each owner, a share of its seed if it survived, and of its mask key if it did not."""

    shares: dict[str, bytes]  # none, if the member does not know the sum
