"""Results as a list of plain dicts, which a notebook shows as a table."""
from __future__ import annotations

import html
import json
from typing import Any, Dict, List

_MOST_ROWS_SHOWN = 40


class Rows(List[Dict[str, Any]]):
    def _repr_html_(self) -> str:
        shown = self[:_MOST_ROWS_SHOWN]
        keys = list(dict.fromkeys(key for row in shown for key in row))
        lines = [_line_of("th", keys), *(_line_of("td", [row.get(key, "") for key in keys]) for row in shown)]
        rest = f"<p>and {len(self) - len(shown)} more rows</p>" if len(self) > len(shown) else ""
        return f"<table>{''.join(lines)}</table>{rest}"


def _line_of(tag: str, values: list[Any]) -> str:
    texts = (f"{value:.6g}" if isinstance(value, float) else str(value) for value in values)
    return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"


def rows_from(lines: str) -> Rows:
    return Rows(json.loads("[" + lines.strip().replace("\n", ",") + "]"))
