"""A personal AI agent in a full-screen terminal app."""

__version__ = "0.2.0"
