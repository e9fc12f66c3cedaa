"""Other libraries, doing the same work as this project."""
