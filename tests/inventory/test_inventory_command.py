import csv
from pathlib import Path

import pytest

from sb3_advice import inventory
from sb3_advice.cli.main import main
from sb3_advice.inventory import generate_sales

NAMES = ["007", "=1+1", "NA", "thé; $vert$", "@home"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_a_european_shop_that_closes_on_sundays(capsys):
    sales = generate_sales(5, 132)
    rows = [
        f'{sales.date(day):%d.%m.%Y};1;"{name}";{sales.units[day, item]:.0f},0'
        for day in range(132)
        for item, name in enumerate(NAMES)
        if day % 7 != 6
    ]
    Path("sales.csv").write_text("\n".join(["Tag;policy;Artikel;Menge", *rows]), "utf-8-sig")
    Path("stock.csv").write_text("policy;Artikel;days_left;units\n1;007;4;9999\n")
    flags = ["--date", "tag", "--item", "policy", "artikel", "--sales", "menge", "--stock", "stock.csv", "--updates", "10"]
    assert main(["inventory", "sales.csv", *flags]) == 0
    out, err = capsys.readouterr()
    assert "no item at all: 18" in err
    assert all(word in out for word in ("shipped", "wasted", "stock-outs", "reward", "tuned heuristic", "95% over items"))

    orders, totals = rows_of("inventory/orders.csv"), rows_of("inventory/backtest.csv")
    written = ["007", "'=1+1", "'@home", "NA", "thé; $vert$"]
    assert [row["Artikel"] for row in orders] == written and [row["Artikel"] for row in totals] == written * 4
    assert (totals[0]["item_policy"], totals[0]["policy"]) == ("1", "calibrated planner")
    assert (orders[0]["date"], orders[0]["in_stock"], orders[0]["order"]) == ("2024-05-12", "9999", "0")
    demand = sum(sales.units[day, 0] for day in range(99, 132) if day % 7 != 6)
    assert [float(row["shipped"]) + float(row["stockouts"]) for row in totals[::5]] == [demand] * 4
    assert Path("inventory/backtest.png").read_bytes().startswith(b"\x89PNG")


def test_one_item_and_no_file_is_replaced_unasked(capsys):
    sales = generate_sales(1, 112)
    Path("sales.csv").write_text("date,sales\n" + "".join(f"{sales.date(d)},{sales.units[d, 0]}\n" for d in range(112)))
    Path("orders.csv").write_text("mine")
    assert main(["inventory", "sales.csv", "--out", "."]) == 2
    assert main(["inventory", "orders.csv", "--out", ".", "--overwrite"]) == 2
    assert Path("orders.csv").read_text() == "mine" and "replace the input" in capsys.readouterr().err
    assert main(["inventory", "sales.csv", "--out", ".", "--overwrite"]) == 0
    (row,) = rows_of("orders.csv")
    assert int(row["order"]) > float(row["expected_demand"]) > 50


def test_generated_demand_beside_a_run_that_ends_first(capsys, monkeypatch):
    backtest = inventory.backtest

    def overtaken(*args, **kwargs):
        Path("inventory").mkdir()
        Path("inventory/orders.csv").write_text("theirs")
        return backtest(*args, **kwargs)

    monkeypatch.setattr(inventory, "backtest", overtaken)
    assert main(["inventory", "--updates", "5", "--test-days", "7", "--calibration-days", "28", "--shelf-life", "2"]) == 0
    assert "generated" in capsys.readouterr().out and len(rows_of("inventory_2/orders.csv")) == 30
    assert Path("inventory/orders.csv").read_text() == "theirs"
