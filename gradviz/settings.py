"""The limits that `%config GradvizMagics` sets."""

from dataclasses import dataclass


@dataclass
class Settings:
    max_ops: int = 250_000  # in one step, and in one check


settings = Settings()
