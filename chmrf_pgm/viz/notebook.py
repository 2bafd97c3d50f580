"""How graphs, factors and results show themselves in a notebook. The templates escape every name."""

import base64
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment

from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.factor_group import FactorGroup
from chmrf_pgm.graph.params import double_precision
from chmrf_pgm.inference.result import Result
from chmrf_pgm.viz.drawing import draw_graph
from chmrf_pgm.viz.outline import state_label, variable_label
from chmrf_pgm.viz.style import Picture

MOST_ROWS, MOST_COLUMNS = 12, 10
MOST_ENTRIES = 4096

# The two classes keep Jupyter from reading a name between dollar signs as a formula.
CARD = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
    """<div class="chmrf-card tex2jax_ignore mathjax_ignore">
{% if png %}
<img src="data:image/png;base64,{{ png }}" alt="The factor graph" style="max-width:100%">
{% endif %}
<pre>{{ summary }}</pre>
{% if rows %}
<table>
<thead><tr>{% for title in header %}<th>{{ title }}</th>{% endfor %}</tr></thead>
<tbody>
{% for name, cells in rows %}
<tr><th>{{ name }}</th>
{% for text, share in cells %}
<td style="text-align:right;background:rgba(86,180,233,{{ '%.2f' % (0.6 * share) }})">{{ text }}</td>
{% endfor %}
</tr>
{% endfor %}
</tbody>
</table>
{% endif %}
{% if footnote %}<p><small>{{ footnote }}</small></p>{% endif %}
</div>"""
)


def graph_html(graph: FactorGraph) -> str:
    figure = draw_graph(graph)
    assert isinstance(figure, Picture)
    return CARD.render(png=base64.b64encode(figure._repr_png_()).decode(), summary=repr(graph))


def factor_html(factor: FactorGroup) -> str:
    """The first member's table: a column for each state of its last variable, and a row for the others'."""
    if not len(factor):
        return CARD.render(summary=repr(factor))
    with double_precision():
        scope = factor._defining_terms({}).scope(0).tolist()
    shape = [factor._states_of(variable) for variable in scope[:64]]
    if len(scope) > 64 or math.prod(shape) > MOST_ENTRIES:
        return CARD.render(summary=repr(factor), footnote="Its table is too large to show.")

    blocks = [
        next(s.block for s in factor.scope if 0 <= v - s.block.first < len(s.block.states)) for v in scope
    ]
    names = [variable_label(block, variable) for block, variable in zip(blocks, scope, strict=True)]
    states = [
        [state_label(block, k) for k in range(count)] for block, count in zip(blocks, shape, strict=True)
    ]
    table = factor.table().reshape(-1, shape[-1])
    shares = np.exp(table - table.max()) if table.max() > -np.inf else np.zeros_like(table)
    rows = [
        (_given(names, given) or "log score", _cells(scores, tints, "{:.3g}"))
        for given, scores, tints in zip(
            itertools.product(*states[:-1]), table[:MOST_ROWS], shares, strict=False
        )
    ]
    footnote = "Log scores" + " of the first member" * (len(factor) > 1) + "." + _left_out(*table.shape)
    header = ["", *(f"{names[-1]} = {state}" for state in states[-1][:MOST_COLUMNS])]
    return CARD.render(summary=repr(factor), header=header, rows=rows, footnote=footnote)


def result_html(result: Result) -> str:
    """The summary, and the first few variables' best states and marginals."""
    blocks = result.marginals or result.assignment or {}
    widest = max((rows.shape[1] for rows in (result.marginals or {}).values()), default=0)
    variables = ((name, index) for name, block in blocks.items() for index in range(len(block)))
    rows = []
    for name, index in itertools.islice(variables, MOST_ROWS):
        cells = [(str(result.assignment[name][index]), 0.0)] if result.assignment else []
        if result.marginals:
            cells += _cells(result.marginals[name][index], result.marginals[name][index], "{:.3f}")
        rows.append((name if len(blocks[name]) == 1 else f"{name}[{index}]", cells))
    header = [
        "",
        *["assignment"] * bool(result.assignment),
        *(f"P({k})" for k in range(widest)[:MOST_COLUMNS]),
    ]
    footnote = _left_out(sum(map(len, blocks.values())), widest)
    return CARD.render(summary=repr(result), header=header, rows=rows, footnote=footnote)


def _given(names: Sequence[str], states: Sequence[str]) -> str:
    return ", ".join(f"{name} = {state}" for name, state in zip(names, states, strict=False))


def _cells(values: Any, shares: Any, form: str) -> list[tuple[str, float]]:
    return [(form.format(value), share) for value, share in zip(values[:MOST_COLUMNS], shares, strict=False)]


def _left_out(rows: int, columns: int) -> str:
    return f" The first {MOST_ROWS} of {rows:,} rows." * (rows > MOST_ROWS) + (
        f" The first {MOST_COLUMNS} of {columns:,} states." * (columns > MOST_COLUMNS)
    )
