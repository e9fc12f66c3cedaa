"""Making the kits of a deployment, and changing who may join."""
