"""Federated statistics: the queries, each bank's answers, and what their sums say."""
