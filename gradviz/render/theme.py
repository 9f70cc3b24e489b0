"""Colours, words and text sizes. The viewer is built from the same `theme.json`."""

from __future__ import annotations

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

_THEME = json.loads(Path(__file__).with_name("theme.json").read_text(encoding="utf-8"))

COLORS: dict[str, str] = {name: light for name, (light, _dark) in _THEME["colors"].items()}
STATES: dict[str, dict[str, Any]] = _THEME["states"]  # the one that matters most comes first
WORDS: dict[str, dict[str, str]] = _THEME["words"]  # for each subject, what each state means
STATUSES: dict[str, str] = _THEME["statuses"]
LAYOUT: dict[str, str] = _THEME["layout"]
SANS: str = _THEME["sans"]
MONO: str = _THEME["mono"]

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_EMS = {
    **dict.fromkeys("ijl'|", 0.23),
    **dict.fromkeys(" !,./:;I[\\]ft·", 0.28),
    **dict.fromkeys('()-r"`{}*', 0.35),
    **dict.fromkeys("cksvxyzJ", 0.5),
    **dict.fromkeys("abdeghnopqu0123456789_?#L", 0.56),
    **dict.fromkeys("mwM%✗✓", 0.84),
    **dict.fromkeys("W@…→", 1.0),
}


def text_width(text: str, size: float, *, bold: bool = False, mono: bool = False) -> float:
    """An estimate from Helvetica's proportions, since the reader's fonts cannot be measured."""
    if mono:
        return size * sum(1.0 if _is_wide(char) else 0.602 for char in text)
    ems = sum(_EMS.get(char) or (1.0 if _is_wide(char) else 0.7) for char in text)
    return size * ems * (1.08 if bold else 1.0)


def _is_wide(char: str) -> bool:
    return unicodedata.east_asian_width(char) in "WF"


def printable(text: str) -> str:
    """`text` without the characters that XML and UTF-8 cannot hold."""
    return _UNPRINTABLE.sub(" ", text)


def clip(text: str, length: int = 36) -> str:
    """Drops the middle of a long name, since both of its ends tell it from others."""
    if len(text) <= length:
        return text
    head = length // 3
    return f"{text[:head]}…{text[head + 1 - length :]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
