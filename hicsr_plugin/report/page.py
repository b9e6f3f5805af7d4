"""One self-contained HTML page. Every text that goes into it is escaped here."""

import base64
import io
from collections.abc import Mapping
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hicsr_plugin.report.charts import save

# Figures are drawn at a higher resolution than they are shown, so they stay sharp when zoomed.
# Both are multiples of the figure's own.
DRAWN_SCALE, SCREEN_SCALE = 1.6, 0.9
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 66em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd; }
img { max-width: 100%; vertical-align: top; }
.table { overflow-x: auto; font-size: 0.85em; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: 0.15em 0.7em; text-align: right; border-bottom: 1px solid #eee; }
dl { display: grid; grid-template-columns: max-content auto; gap: 0.1em 1.5em; }
dt { color: #666; } dd { margin: 0; }
.warning { background: #fff3cd; padding: 0.5em 1em; }
</style>
"""


class Page:
    """Collects sections in order."""

    def __init__(self, title: str, facts: Mapping[str, object]) -> None:
        """Start with a title and a list of facts."""
        rows = (f"<dt>{escape(name)}</dt><dd>{escape(str(v))}</dd>" for name, v in facts.items())
        self._parts = [HEAD, f"<title>{escape(title)}</title>", f"<h1>{escape(title)}</h1>"]
        self._parts.append(f"<dl>{''.join(rows)}</dl>")

    def warn(self, text: str) -> None:
        """Add a paragraph that stands out."""
        self._parts.append(f'<p class="warning">{escape(text)}</p>')

    def section(self, title: str, text: str, *items: Figure | pd.DataFrame) -> None:
        """Add a heading, a paragraph that explains the section, and its figures and tables."""
        self._parts.append(f"<h2>{escape(title)}</h2><p>{escape(text)}</p>")
        for item in items:
            if isinstance(item, Figure):
                save(item, picture := io.BytesIO(), "png", round(item.dpi * DRAWN_SCALE))
                source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
                width = round(item.get_figwidth() * item.dpi * SCREEN_SCALE)
                self._parts.append(f'<img alt="{escape(title)}" width="{width}" src="{source}">')
            else:
                table = item.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="")
                self._parts.append(f'<div class="table">{table}</div>')

    def write(self, path: Path) -> None:
        """Save the page."""
        path.write_text("\n".join([*self._parts, "</html>\n"]), "utf-8", "replace")
