"""Make the embedded sample from the full ULB file: python -m benchmarks.make_sample FILE."""

import sys

import pandas as pd

from qfraud_lab.sample import SAMPLE_PATH

if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1]).drop_duplicates()
    legitimate = table[table.Class == 0].sample(36_000, random_state=0)
    sample = pd.concat([legitimate, table[table.Class == 1]]).sort_index().round(3)
    compression = {"method": "gzip", "mtime": 0}
    sample.astype({"Time": int}).to_csv(SAMPLE_PATH, index=False, compression=compression)
