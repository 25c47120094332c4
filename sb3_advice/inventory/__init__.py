"""Ordering perishable goods with a calibrated forecaster (Malik et al. 2019)."""

from sb3_advice.inventory.backtests import Backtest, backtest
from sb3_advice.inventory.files import read_sales, read_stock
from sb3_advice.inventory.forecaster import DemandForecaster
from sb3_advice.inventory.planner import Heuristic, Planner
from sb3_advice.inventory.sales import Sales, generate_sales

__all__ = [
    "Backtest",
    "DemandForecaster",
    "Heuristic",
    "Planner",
    "Sales",
    "backtest",
    "generate_sales",
    "read_sales",
    "read_stock",
]
