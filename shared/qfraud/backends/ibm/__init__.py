"""IBM Quantum: devices and their fakes, transpiling, and jobs that are paid for once."""
