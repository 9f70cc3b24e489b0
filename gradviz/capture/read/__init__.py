"""Runs at a check, and turns what was recorded or built into a Graph."""
