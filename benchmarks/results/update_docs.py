"""Rewrite the docs' tables of learning results from the runs in this folder. It trains nothing."""

import re
from pathlib import Path

import default_tables
import thesis_claims
import thesis_tables

TABLES = thesis_tables.TABLES | thesis_claims.TABLES | default_tables.TABLES


def markdown(match: re.Match[str]) -> str:
    header, *rows = TABLES[match[1]]()
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"<!-- {match[1]} -->", "", *lines, "", "<!-- end -->"])


if __name__ == "__main__":
    root = Path(__file__).resolve().parents[2]
    for page in (root / "README.md", *root.glob("docs/*.md")):
        page.write_text(re.sub(r"<!-- (\w+) -->.*?<!-- end -->", markdown, page.read_text("utf-8"), flags=re.DOTALL), "utf-8")
