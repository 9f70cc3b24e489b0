"""Knows pandas's tables without importing pandas."""


def is_table(value: object) -> bool:
    """A DataFrame or a Series. Its type is asked, so that none of the user's code runs."""
    return hasattr(type(value), "iloc")
