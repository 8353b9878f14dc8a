"""How a run looks in a notebook."""

from __future__ import annotations

import json
from html import escape
from pathlib import Path

_SCORES = {"micro_f1": "micro-F1", "macro_f1": "macro-F1", "accuracy": "accuracy"}


def _row(cell: str, texts: list[str]) -> str:
    return "<tr>" + "".join(f"<{cell}>{escape(text)}</{cell}>" for text in texts) + "</tr>"


def _scores(path: Path) -> str:
    metrics = json.loads(path.read_bytes())
    rows = [
        _row("td", [name, f"{scores['nodes']:,}", *(f"{scores[it]:.1%}" for it in _SCORES)])
        for name, scores in metrics["scores"].items()
    ]
    heading = _row("th", ["score", "nodes", *_SCORES.values()])
    table = f"<table>{heading}{''.join(rows)}</table><p>{escape(metrics['protocol'])}</p>"
    return table if rows else ""


def _report(path: Path) -> str:
    # A frame keeps the report's style and the notebook's apart.
    page = escape(path.read_text("utf-8"))
    frame = f'<iframe sandbox srcdoc="{page}" width="100%" height="640" style="border:0"></iframe>'
    return f"<details open><summary>Report</summary>{frame}</details>"


def html(run: Path) -> str:
    """The scores and the report, as far as the run has them."""
    parts = {run / "metrics.json": _scores, run / "report.html": _report}
    shown = "".join(show(path) for path, show in parts.items() if path.exists())
    return f"<div><p>djcane run in <code>{escape(str(run))}</code></p>{shown}</div>"
