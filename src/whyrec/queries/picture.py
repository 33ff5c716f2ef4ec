"""An explanation as HTML for a notebook: its reason, a picture of its paths, and its tables."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any

from whyrec.queries.table import Table

BOX_WIDTH, BOX_HEIGHT, COLUMN_STEP, ROW_STEP = 150, 40, 250, 56
LINE_LENGTH = 22
FILLS = {"user": "#e5e7eb", "item": "#dbeafe", "entity": "#fef3c7", "people": "#dcfce7"}

Json = Mapping[str, Any]


def explanation_html(answer: Json) -> str:
    """Takes the JSON of `/explain`. All text from the data is escaped."""
    heading = f"{answer['title'] or answer['item']}: score {answer['score']:.3f}"
    shares = [{"part": part, "share": share} for part, share in answer["shares"].items()]
    tables = [answer.get("facts"), answer["because"], shares]
    return "".join(
        [
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<p><b>{escape(heading)}</b><br/>{escape(answer['reason'])}</p>",
            paths_svg([path for path in answer["paths"] if path["nodes"]]),
            *(Table.of_rows(rows)._repr_html_() for rows in tables if rows),
            "</div>",
        ]
    )


def paths_svg(paths: Sequence[Json]) -> str:
    """Draw the paths, one to a row, from the user on the left to the item on the right.

    A stronger path has a thicker line. With no path there is no picture.
    """
    if not paths:
        return ""
    right = (max(len(path["nodes"]) for path in paths) - 1) * COLUMN_STEP
    middle = (len(paths) - 1) * ROW_STEP / 2
    strongest = max(path["weight"] for path in paths) or 1
    lines = []
    boxes = [_box(paths[0]["nodes"][0], 0, middle), _box(paths[0]["nodes"][-1], right, middle)]
    for row, path in enumerate(paths):
        inner = path["nodes"][1:-1]
        places = [(column * COLUMN_STEP, row * ROW_STEP) for column in range(1, len(inner) + 1)]
        boxes += [_box(node, *place) for node, place in zip(inner, places, strict=True)]
        steps = pairwise([(0, middle), *places, (right, middle)])
        thickness = 1 + 4 * path["weight"] / strongest
        for edge, (start, end) in zip(path["edges"], steps, strict=True):
            lines.append(_line(edge["relation"], start, end, thickness))
    width, height = right + BOX_WIDTH, len(paths) * ROW_STEP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -8 {width} {height}" width="{width}" '
        'style="max-width:100%;height:auto;font:12px sans-serif" text-anchor="middle" role="img" '
        f'aria-label="The paths behind this recommendation">{"".join(lines + boxes)}</svg>'
    )


def _line(label: str, start: tuple[float, float], end: tuple[float, float], width: float) -> str:
    x1, x2 = start[0] + BOX_WIDTH, end[0]
    y1, y2 = start[1] + BOX_HEIGHT / 2, end[1] + BOX_HEIGHT / 2
    x = (x1 + x2) / 2
    return (
        f'<path d="M{x1} {y1} C{x} {y1} {x} {y2} {x2} {y2}" fill="none" stroke="#9ca3af" '
        f'stroke-opacity=".6" stroke-width="{width:.1f}"/>'
        f'<text x="{x}" y="{(y1 + y2) / 2 - 6}" fill="currentColor" font-size="10">'
        f"{escape(label[:LINE_LENGTH])}</text>"
    )


def _box(node: Json, x: float, y: float) -> str:
    name = f"{node['count']} people" if "count" in node else node.get("name") or node["id"] or "You"
    lines = textwrap.wrap(name, LINE_LENGTH, max_lines=2, placeholder="…")
    top = y + BOX_HEIGHT / 2 + 11 - 7 * len(lines)
    text = "".join(
        f'<text x="{x + BOX_WIDTH / 2}" y="{top + 14 * number}" fill="#111">{escape(line)}</text>'
        for number, line in enumerate(lines)
    )
    return (
        f'<g><title>{escape(name)}</title><rect x="{x}" y="{y}" width="{BOX_WIDTH}" '
        f'height="{BOX_HEIGHT}" rx="8" fill="{FILLS[node["type"]]}"/>{text}</g>'
    )
