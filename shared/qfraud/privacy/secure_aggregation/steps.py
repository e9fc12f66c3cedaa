"""What passes between the server and a member in each step of a sum."""

from pydantic import ConfigDict, Field

from qfraud.core.options import Options
from qfraud.privacy.secure_aggregation import MAX_MEMBERS
from qfraud.privacy.secure_aggregation.keys import KEY_BYTES


class Step(Options):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Greeting(Step):
    """A member's key for envelopes. It serves all of its sums."""

    key: bytes = Field(min_length=KEY_BYTES, max_length=KEY_BYTES)


class Invitation(Step):
    sum_id: str
    circle: list[str]
    keys: dict[str, bytes]  # of the member itself and of its neighbours


class Dealt(Step):
    mask_key: bytes = Field(min_length=KEY_BYTES, max_length=KEY_BYTES)
    min_group: int = Field(ge=2, le=MAX_MEMBERS)
    envelopes: dict[str, bytes]  # by whom they are for


class Delivery(Step):
    sum_id: str
    envelopes: dict[str, bytes]  # by whom they are from


class Closing(Step):
    sum_id: str
    survivors: list[str]


class Revealed(Step):
    """For each owner, a share of its seed if it survived, and of its mask key if it did not."""

    shares: dict[str, bytes]  # none, if the member does not know the sum
