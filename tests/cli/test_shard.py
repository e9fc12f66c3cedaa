import tomllib

from qfraud_cli.main import main
from qfraud_lab.sample import SAMPLE_FRAUD_RATE


def test_shard_repeats_itself_and_replaces_other_shards_only_when_asked(tmp_path, capsys):
    command = ["shard", "--sample", "--out", str(tmp_path), "--clients"]
    assert [main([*command, count]) for count in "332"] == [0, 0, 2]
    assert "holds other shards" in capsys.readouterr().err
    assert main([*command, "2", "--overwrite"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bank-01", "bank-02", "server.toml"]
    config = tomllib.loads((tmp_path / "server.toml").read_text())
    assert config == {"clients": 2, "seed": 0, "fraud_rate": SAMPLE_FRAUD_RATE}
    assert main(["shard", "--out", str(tmp_path)]) == 2
