"""Runs inside the user's code, so it is small, quick, and holds no tensor, variable or function."""
