"""One sweep on one environment: the unit of a report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sb3_advice.experiments.report.statistics import compare_cells, grid_columns

#: With more cells than this, curves and tables show each condition at its best grid point.
MAX_CURVES = 10
CURVE_COLUMNS = ["step", "return", "q_return", "calls", "uncertainty", "train_uncertainty", "threshold"]


def value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


@dataclass
class Section:
    """Holds its own rows of ``load_results``, ``run_table`` and ``cell_table``."""

    sweep: str
    env: str
    unit: str
    results: pd.DataFrame
    runs: pd.DataFrame
    cells: pd.DataFrame

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The cells that get a curve, each with a ``label``."""
        cells = self.cells
        if len(cells) > MAX_CURVES:
            cells = cells.loc[cells.groupby("condition", sort=False)["auc"].idxmax()]
        return cells.assign(label=[self._label(cell) for _, cell in cells.iterrows()])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return compare_cells(self.shown, self.runs)

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """By label: a row per checkpoint, and the ``mean`` and ``sem`` over seeds of each of ``CURVE_COLUMNS``."""
        groups = self.results.groupby(["condition", "key"])
        return {
            cell.label: groups.get_group((cell.condition, cell.key)).groupby("checkpoint")[CURVE_COLUMNS].agg(["mean", "sem"])
            for cell in self.shown.itertuples()
        }

    def _label(self, cell: pd.Series) -> str:
        axes = [axis for axis in grid_columns(self.cells) if pd.notna(cell[axis])]
        return ", ".join([cell["condition"], *(f"{axis.removeprefix('grid.')}={value_text(cell[axis])}" for axis in axes)])
