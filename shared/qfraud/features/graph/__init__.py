"""What is derived from a graph of transfers: each account's totals, and its subgraph."""
