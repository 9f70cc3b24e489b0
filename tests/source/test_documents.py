"""Searches through the cells agree with looking at each of them, however the cells have run."""

import random

from tests.shell import ipython


def searched_and_listed(seed):
    from ipykernel.compiler import XCachingCompiler

    from gradviz.source import documents

    shell, chance = ipython(), random.Random(seed)
    shell.compile.__class__ = XCachingCompiler
    searches = {word: documents.Search(lambda d, word=word: word in d.words) for word in "abcz"}
    numbers, results = {}, []
    for _ in range(150):
        cell = f"{chance.choice('abcdef')} = {chance.randrange(6)}"
        numbers[cell] = shell.execution_count
        shell.run_cell(cell, store_history=True)
        for word in chance.sample(sorted(searches), chance.randrange(3)):
            after, until = sorted(chance.choices(range(shell.execution_count + 1), k=2))
            found = [document.cell for document in searches[word].cells(after, until)]
            wanted = [n for text, n in numbers.items() if word in text and after < n <= until]
            results.append((found, sorted(wanted, reverse=True)))
    results.append(([d.cell for d in documents.all_cells()], sorted(numbers.values())[::-1]))
    return results


def test_a_search_finds_the_last_run_of_each_cell_that_passes(bare_shell):
    found, wanted = zip(*bare_shell.call(searched_and_listed, 0), strict=True)
    assert found == wanted and sum(map(len, found)) > 100
