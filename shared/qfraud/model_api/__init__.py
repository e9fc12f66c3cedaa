"""What a model implements, and what is stored of it. This package names no model."""
