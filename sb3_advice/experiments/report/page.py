"""Writing a report: one self-contained page, and its figures and tables as files."""

import base64
import io
import os
from collections import Counter
from html import escape
from pathlib import Path

import matplotlib
import pandas as pd

from sb3_advice.common.saving import write_file
from sb3_advice.common.tables import write_table
from sb3_advice.experiments.plotting import STYLE
from sb3_advice.experiments.report.figures import FIGURES
from sb3_advice.experiments.report.section import Section
from sb3_advice.experiments.report.statistics import cell_table, run_table
from sb3_advice.experiments.report.tables import TABLES
from sb3_advice.experiments.sweep.store import Store, file_name, load_results

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 1100px; margin: auto; padding: 1em }}
h2 {{ margin-top: 2.5em; border-bottom: 1px solid #bbb }}
figure {{ margin: 2em 0; overflow-x: auto }}
figcaption {{ color: #555; margin-bottom: .4em }}
img {{ max-width: 100% }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25em .7em; border-bottom: 1px solid #ddd; text-align: right }}
td {{ white-space: nowrap }}
th:first-child, td:first-child {{ text-align: left }}
.note {{ background: #fff4d6; padding: .5em 1em }}
</style>
<h1>{title}</h1>
<nav><ul>{contents}</ul></nav>
{sections}
</html>
"""


def split_sections(results: pd.DataFrame, runs: pd.DataFrame, cells: pd.DataFrame) -> list[Section]:
    keys = ["sweep", "env", "unit"]
    groups = [table.groupby(keys, sort=False) for table in (results, runs, cells)]
    return [Section(*key, *(group.get_group(key) for group in groups)) for key, _ in groups[-1]]


def write_report(folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """
    :param folder: What ``sb3-advice sweep --out`` wrote.
    :param out: Where the report goes. By default, ``report`` inside ``folder``.
    :return: The page.
    """
    out = Path(folder) / "report" if out is None else Path(out)
    results = load_results(folder)
    runs = run_table(results)
    cells = cell_table(runs)
    sections = split_sections(results, runs, cells)
    comparisons = pd.concat([section.comparisons for section in sections])
    for name, table in (("results", results), ("runs", runs), ("cells", cells), ("welch", comparisons)):
        write_table(out / f"{name}.csv", table)

    planned: Counter[tuple[str, str]] = Counter()
    for sweep, manifest in Store(folder).manifests().items():
        for cell in manifest:
            planned[sweep, cell["env"]] += len(cell["seeds"])
    finished = Counter(zip(runs["sweep"], runs["env"], strict=True))
    links: list[str] = []
    bodies = []
    for (sweep, env), n_planned in planned.items():
        title = escape(f"{sweep}: {env}")
        own = [section for section in sections if (section.sweep, section.env) == (sweep, env)]
        link = f'<a href="#section-{len(links)}">{title}</a>' if own else title
        if own:
            bodies.append(f'<h2 id="section-{len(links)}">{title}</h2>')
            bodies += [_section_html(section, out, name_unit=len(own) > 1) for section in own]
        links.append(f"<li>{link}, {finished[sweep, env]:,} of {n_planned:,} runs finished</li>")
    title = escape(f"Results: {Path(folder).resolve().name}")
    write_file(out / "index.html", PAGE.format(title=title, contents="".join(links), sections="\n".join(bodies)).encode())
    return out / "index.html"


def _section_html(section: Section, out: Path, name_unit: bool) -> str:
    notes = []
    if len(section.shown) < len(section.cells):
        notes.append("Each condition is shown at its best grid point. It was chosen on these seeds, so it is flattered.")
    if len(section.cells.drop_duplicates(["length", "evaluations"])) > 1:
        notes.append("These runs differ in length or in how often they were evaluated, so not all AUCs can be compared.")
    parts = [f'<p class="note">{note}</p>' for note in notes]
    for tabulate in TABLES:
        table = tabulate(section)
        if len(table):
            parts.append(_captioned(tabulate.__doc__, table.to_html(index=False, border=0)))

    stem = file_name("-".join([section.sweep, section.env, *[section.unit] * name_unit]))
    with matplotlib.rc_context(STYLE):
        for name, draw in FIGURES.items():
            figure = draw(section)
            png_path, pdf_path = (out / "figures" / f"{stem}-{name}.{suffix}" for suffix in ("png", "pdf"))
            if figure is None:
                # An earlier report's would pass for one of this report.
                png_path.unlink(missing_ok=True)
                pdf_path.unlink(missing_ok=True)
                continue
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            # Laying a figure out costs as much as drawing it, and once is enough.
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf")
            write_file(png_path, png.getvalue())
            write_file(pdf_path, pdf.getvalue())
            source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
            parts.append(_captioned(draw.__doc__, f'<img alt="{escape(f"{section.env}: {name}")}" src="{source}">'))
    return "\n".join(parts)


def _captioned(caption: str | None, content: str) -> str:
    return f"<figure><figcaption>{escape(caption or '')}</figcaption>{content}</figure>"
