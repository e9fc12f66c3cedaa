"""What crosses the wire between the server and a bank."""
