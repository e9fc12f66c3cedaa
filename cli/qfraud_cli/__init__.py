"""The qfraud command: argument parsing and printing."""
