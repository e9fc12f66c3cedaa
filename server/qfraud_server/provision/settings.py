"""The options of `qfraud provision`."""

from pydantic import Field

from qfraud.core.options import Options
from qfraud.data.settings import Names


class ProvisionSettings(Options):
    """The changes to make to a deployment. What is not named stays as it is."""

    host: Names = Field((), description="a name or IP address by which clients reach the server")
    client: Names = Field((), description="a bank to make a kit for")
    admit: Names = Field((), description="the kit.json of a bank that has made its own key")
    revoke: Names = Field((), description="a bank whose key may no longer join")
    replace: Names = Field((), description="a bank to make a new kit for, revoking its old key")
    renew: bool = Field(False, description="give the server a fresh certificate")
