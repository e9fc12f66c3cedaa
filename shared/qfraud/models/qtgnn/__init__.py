"""QTGNN, a quantum topological graph network."""
