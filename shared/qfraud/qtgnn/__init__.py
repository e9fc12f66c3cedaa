"""QTGNN's arithmetic: states, their topology, the loss, and attribution."""
