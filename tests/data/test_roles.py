import pandas as pd

from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import open_frames
from qfraud.data.table_reader import read_table


def read(header, **settings):
    table = pd.DataFrame({title: [0, 1, 1] for title in header.split()})
    return read_table(open_frames(table), ColumnSettings(**settings), needs_labels=True)


def test_the_publishers_layouts_need_no_flags():
    paysim = (
        "step type amount nameOrig oldbalanceOrg nameDest newbalanceDest isFraud isFlaggedFraud"
    )
    rows = read(paysim)
    assert (rows.schema.label, rows.time) == ("isfraud", "step")
    assert {*rows.frame} == {"step", "type", "amount"}
    assert "oldbalanceorg" in read(paysim, keep="oldbalanceOrg").frame
    rows = read("TransactionID isFraud TransactionDT id_01")
    assert (rows.schema.id, rows.time) == ("transactionid", "transactiondt")
    assert {*rows.frame} == {"transactiondt", "id_01"}
