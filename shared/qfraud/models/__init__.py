"""The built-in models. Each is one folder, found like any other through an entry point."""
