"""The limits that `%config GradvizMagics` sets."""

from dataclasses import dataclass


@dataclass
class Settings:
    max_ops: int = 250_000  # in one step, and in one check
    max_bytes: int = 64 << 20  # of values that are kept of the last step


settings = Settings()
