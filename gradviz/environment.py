"""Versions and devices, for a bug report."""


def describe() -> str:
    raise NotImplementedError
