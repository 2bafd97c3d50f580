"""Sudoku as inference: every digit occurs exactly once in each row, column and box.

The messages of these 243 counting factors do what a player does, striking out candidates.
"""

import numpy as np

import chmrf_pgm as pgm

PUZZLE = "......3.. 9..21.... .2.6...4. ..63.15.. ...72...9 .....4.8. .4.1.8.3. ..3.768.. .1......."

given = np.array([-1 if mark == "." else int(mark) - 1 for mark in PUZZLE.replace(" ", "")])
row, column = np.indices((9, 9)).reshape(2, -1)
units = {"rows": row, "columns": column, "boxes": row // 3 * 3 + column // 3}

graph = pgm.FactorGraph()
cell = graph.variables("cell", 81, states=9)
for name, unit in units.items():
    graph.add(*(pgm.Cardinality(cell, digit, groups=unit, exactly=1, name=name) for digit in range(9)))
solution = pgm.infer(graph.condition(cell=given), pgm.BeliefPropagation()).marginals["cell"].argmax(axis=1)

for clues, digits in zip(PUZZLE.split(), solution.reshape(9, 9) + 1, strict=True):
    print(*clues, "   ", *digits)
assert (solution == given)[given >= 0].all()
assert all(len(set(solution[unit == number])) == 9 for unit in units.values() for number in range(9))
