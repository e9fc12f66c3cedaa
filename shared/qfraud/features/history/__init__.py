"""Features from the transactions that came before a row, and from the labels known by then."""
