import pandas as pd

from qfraud.data.roles import find_roles
from qfraud.data.settings import ColumnSettings


def test_the_publishers_layouts_need_no_flags():
    paysim = (
        "step type amount nameorig oldbalanceorg namedest newbalancedest isfraud isflaggedfraud"
    )
    roles = find_roles(paysim.split(), ColumnSettings())
    assert (roles.label, roles.time) == ("isfraud", "step")
    assert set(paysim.split()) - set(roles.left_out) == {"step", "type", "amount", "isfraud"}
    assert (
        "oldbalanceorg"
        not in find_roles(paysim.split(), ColumnSettings(keep="oldbalanceOrg")).left_out
    )
    roles = find_roles(
        pd.Index(["transactionid", "isfraud", "transactiondt", "id_01"]), ColumnSettings()
    )
    assert (roles.id, roles.time, list(roles.left_out)) == (
        "transactionid",
        "transactiondt",
        ["transactionid"],
    )
