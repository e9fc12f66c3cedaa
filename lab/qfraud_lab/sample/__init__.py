"""The embedded sample of the ULB card transactions. Its credit and licence are in NOTICE.md."""

from pathlib import Path

SAMPLE_PATH = Path(__file__).with_name("creditcard-sample.csv.gz")
SAMPLE_FRAUD_RATE = 473 / 283_726  # of the whole file, without its exact duplicates
