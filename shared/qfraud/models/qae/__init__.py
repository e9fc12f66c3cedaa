"""FiD-QAE, the fidelity-driven quantum autoencoder."""
