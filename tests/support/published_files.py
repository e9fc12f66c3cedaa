"""Small made-up files in the layouts that publishers use."""

import numpy as np
import pandas as pd

from qfraud_lab.synthetic_graph import synthetic_graph


def _graph():
    transfers, accounts = synthetic_graph(200)
    ends = [transfers[end].str[1:].astype(int).to_numpy() for end in ("source", "target")]
    return transfers, *ends, accounts.is_fraud.to_numpy()


def _write(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, header=not name.endswith("features"))
    return [folder / f"{name}.csv" for name in tables]


def ieee_cis(folder, split="train"):
    """Only the identity file tells fraud. The test files have no label, and spell id-01."""
    rng, ids = np.random.default_rng(0), 2_987_000 + np.arange(600)
    fraud = rng.random(600) < 0.15
    main = {"TransactionID": ids, "isFraud": fraud * 1, "TransactionDT": 86_400 + 60 * (ids % 1000)}
    main = pd.DataFrame(main).assign(TransactionAmt=rng.lognormal(4, 1, 600).round(2))
    identity = {"TransactionID": ids, "id_01": (rng.normal(size=600) - 3 * fraud).round(2)}
    identity = pd.DataFrame(identity).assign(DeviceType=rng.choice(["mobile", "desktop"], 600))
    identity = identity[fraud | (rng.random(600) < 0.3)]
    if split == "test":
        main, identity = main.drop(columns="isFraud"), identity.rename(columns={"id_01": "id-01"})
    return _write(folder, **{f"{split}_transaction": main, f"{split}_identity": identity})


def amlsim(folder):
    transfers, sources, targets, fraud = _graph()
    nodes = {"nodeid": range(200), "isFraud": fraud, "init_balance": 100 + np.arange(200) % 7}
    moves = {"sourceNodeId": sources, "targetNodeId": targets, "value": transfers.amount}
    return _write(
        folder,
        transactions=pd.DataFrame(moves).assign(time=transfers.time),
        nodes=pd.DataFrame(nodes).assign(fraudStep=np.where(fraud, 5, -1)),
    )


def elliptic(folder):
    """Every third node has no label. The classes are in another order than the features."""
    _, sources, targets, fraud = _graph()
    rng, ids = np.random.default_rng(0), 230_425_980 + 17 * np.arange(200)
    features = pd.DataFrame(rng.normal(size=(200, 165)) + 2 * np.outer(fraud, np.arange(165) < 40))
    features.insert(0, "step", 1 + np.arange(200) // 10)
    features.insert(0, "id", ids)
    classes = np.where(np.arange(200) % 3 == 0, "unknown", np.where(fraud, "1", "2"))
    return _write(
        folder,
        elliptic_txs_features=features,
        elliptic_txs_classes=pd.DataFrame({"txId": ids, "class": classes})[::-1],
        elliptic_txs_edgelist=pd.DataFrame({"txId1": ids[sources], "txId2": ids[targets]}),
    )


def amlworld(folder):
    """The banks 01 and 001 use the same 100 account numbers. Rows are not in time order."""
    transfers, sources, targets, fraud = _graph()
    when = pd.Timestamp("2022-09-01") + pd.to_timedelta(transfers.time, unit="h")
    columns = [when.dt.strftime("%Y/%m/%d %H:%M")]
    for accounts in (sources, targets):
        columns += [np.where(accounts < 100, "01", "001"), [f"8000E{n % 100:04}" for n in accounts]]
    columns += [transfers.amount, "US Dollar"] * 2
    columns += [np.where(sources % 2, "ACH", "Wire"), fraud[sources] & fraud[targets]]
    header = (
        "Timestamp,From Bank,Account,To Bank,Account,Amount Received,Receiving Currency,"
        "Amount Paid,Payment Currency,Payment Format,Is Laundering"
    )
    table = pd.DataFrame(dict(enumerate(columns))).set_axis(header.split(","), axis=1)
    return _write(folder, trans=table.sample(frac=1, random_state=0))


def amlsim_output(folder):
    """Only the suspicious transfers have an alert's number."""
    transfers, sources, targets, fraud = _graph()
    when = pd.Timestamp("2017-01-01") + pd.to_timedelta(transfers.time, unit="h")
    is_sar = fraud[sources] & fraud[targets]
    columns = {"tran_id": np.arange(len(sources)), "orig_acct": sources, "bene_acct": targets}
    columns |= {"tx_type": np.where(sources % 2, "TRANSFER", "CASH"), "base_amt": transfers.amount}
    columns |= {"tran_timestamp": when.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), "is_sar": is_sar}
    table = pd.DataFrame(columns).assign(alert_id=np.where(is_sar, sources % 7, -1))
    return _write(folder, transactions=table)


def _card_payments(rows=600):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2019-11-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), unit="s")
    fraud = rng.random(rows) < 0.15
    return rng, when, fraud, rng.lognormal(4 + fraud, 1).round(2), rng.integers(0, 8, rows)


def tabformer(folder):
    """Rows are in order of user. The merchants' numbers differ only in their last digit."""
    rng, when, fraud, amounts, users = _card_payments()
    columns = {"User": users, "Card": users % 2, "Year": when.year, "Month": when.month}
    columns |= {"Day": when.day, "Time": when.strftime("%H:%M")}
    columns |= {"Amount": [f"${amount:.2f}" for amount in amounts - 20]}
    columns |= {"Use Chip": rng.choice(["Swipe Transaction", "Online Transaction"], 600)}
    columns |= {"Merchant Name": -7276120921399160430 + rng.integers(0, 5, 600)}
    columns |= {"Merchant City": rng.choice(["La Verne", "ONLINE"], 600)}
    columns |= {"Merchant State": rng.choice(["CA", None], 600)}
    columns |= {"Zip": rng.choice([91750, 1002, np.nan], 600), "MCC": rng.choice([5300, 5411], 600)}
    columns |= {
        "Errors?": rng.choice([None, "Bad PIN,"], 600),
        "Is Fraud?": np.where(fraud, "Yes", "No"),
    }
    return _write(folder, card_transaction=pd.DataFrame(columns).sort_values("User"))


def sparkov(folder):
    rng, when, fraud, amounts, users = _card_payments()
    when, names = when.sort_values(), np.array([*"ABCDEFGH"])[users]
    columns = {
        "": range(600),
        "trans_date_trans_time": when,
        "cc_num": 4613314721966 * 10**6 + users,
    }
    columns |= {"merchant": rng.choice(["fraud_Kub and Mann", "fraud_Lind"], 600)}
    columns |= {"category": rng.choice(["misc_net", "travel"], 600), "amt": amounts}
    columns |= {"first": names, "last": names, "gender": np.where(users % 2, "F", "M")}
    columns |= {"street": names, "city": names, "state": names, "zip": 28654 + users}
    columns |= {"lat": users / 7, "long": -users / 9, "city_pop": 149 * users, "job": names}
    columns |= {"dob": [f"19{50 + user}-03-09" for user in users]}
    columns |= {"trans_num": [rng.bytes(16).hex() for _ in users]}
    columns |= {"unix_time": when.as_unit("s").asi8 - 220_924_800}
    columns |= {"merch_lat": rng.random(600), "merch_long": rng.random(600), "is_fraud": fraud * 1}
    return _write(folder, fraudTrain=pd.DataFrame(columns))
