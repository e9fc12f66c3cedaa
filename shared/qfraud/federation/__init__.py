"""A run from both ends: the coordinator, the participants, and the messages between them."""
