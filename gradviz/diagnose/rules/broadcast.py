from collections.abc import Iterator

from gradviz.diagnose.case import Case
from gradviz.diagnosis import Finding


def find(case: Case) -> Iterator[Finding]:
    yield from ()
