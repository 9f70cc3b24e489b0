from typing import Any

HOOKS: tuple[Any, ...] = ()
