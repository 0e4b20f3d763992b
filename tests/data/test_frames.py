import datetime
from decimal import Decimal

import openpyxl
import pandas
import polars
import pytest
import sqlalchemy

from loop_server.data.jobs import Job
from loop_server.data.servers.source import Server
from loop_server.errors import ToolError
from support.data import make_database


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, polars.LazyFrame])
async def test_a_dataframe_is_a_table_that_joins_files(analyst, notebook, project, make):
    notebook["sales"] = make({"id": [1, 1, 2], "amount": [1.5, 2.0, None]})
    (project / "people.csv").write_text("id,name\n1,Ada\n2,Bo\n")
    query = "SELECT name, sum(amount) FROM sales JOIN people USING (id) GROUP BY 1 ORDER BY 1"
    assert await analyst.rows(query) == [["Ada", "3.5"], ["Bo", None]]
    assert ["sales", "a DataFrame"] in await analyst.rows("SHOW TABLES")
    assert "Nearest tables: sales" in await analyst.error("FROM sale")


async def test_a_labelled_index_is_a_column_and_a_hidden_file_is_named(analyst, notebook, project):
    (project / "totals.csv").write_text("n\n9\n")
    notebook["totals"] = pandas.DataFrame({"city": ["a", "a"], "n": [1, 2]}).groupby("city").sum()
    output = await analyst.ask("FROM totals")
    assert output.view.rows == [["a", "3"]]
    assert "FROM 'totals.csv'" in output.text
    assert await analyst.rows("FROM totals.csv") == [["9"]]


async def test_a_named_result_has_every_row_and_exact_values(analyst, notebook):
    query = """SELECT i, 0.10 d, nullif(9007199254740993 + i, 9007199254740994) big, sum(i) OVER () total,
        TIMESTAMPTZ '2024-01-02 03:00:00+01' t, DATE '2024-01-02' AS day, random() r FROM range(1000) t(i) ORDER BY i"""
    output = await analyst.bench.call(analyst.tool, query=query, name="found")
    frame = notebook["found"]
    assert frame["i"].tolist() == list(range(1000))
    assert (frame["d"][0], frame["big"][0], frame["total"].dtype) == (Decimal("0.10"), 2**53 + 1, "int64")
    assert frame["t"][0] == datetime.datetime(2024, 1, 2, 2, tzinfo=datetime.UTC)
    assert float(output.view.rows[0][-1]) == frame["r"][0]
    assert "(first 200 rows)" in output.text
    assert "found holds the whole result: 1,000 rows" in output.text


@pytest.mark.parametrize("datasource", [None, "shop.db"])
async def test_too_many_rows_bind_nothing(analyst, notebook, project, monkeypatch, datasource):
    make_database(project / "shop.db")
    monkeypatch.setattr("loop_server.data.frames.MAX_CELLS", 2)
    output = await analyst.bench.call(analyst.tool, query="VALUES (1), (2), (3)", name="x", datasource=datasource)
    assert "more than 2 rows" in output.text
    assert not notebook


async def test_a_sqlite_engine_is_followed_when_the_variable_changes(analyst, notebook, project):
    for number in (1, 2):
        path = make_database(project / f"{number}.db", f"CREATE TABLE t AS SELECT {number} n")
        notebook["db"] = sqlalchemy.create_engine(f"sqlite:///{path}")
        assert await analyst.rows("SELECT n FROM t", "db") == [[str(number)]]
    notebook["db"] = sqlalchemy.create_engine("sqlite://")
    assert "in memory" in await analyst.error("SELECT 1", "db")


async def test_a_workbook_as_people_save_it(analyst, project):
    book = openpyxl.Workbook()
    rows = [["Sales; 2024"], [], ["zip", "amount", "day"], ["00501", None, datetime.date(2024, 1, 2)], []]
    for row in [*rows, ["10001", 0.1 + 0.2, datetime.date(2024, 1, 3)], ["10002", 1234.567, None]]:
        book.active.append([None, *row])
    book.active.merge_cells("D6:D7")
    book.active["C4"] = "#DIV/0!"
    book.create_sheet("P&L").append(["n"])
    book["P&L"].append([7])
    book.save(project / "sales.xlsx")
    (project / "broken.xlsx").write_text("not a workbook")
    output = await analyst.ask("SELECT min(zip), sum(amount), max(day) + 1, count(*) FROM sales")
    assert output.view.rows == [["00501", "1234.867", "2024-01-04", "3"]]
    assert "FROM 'sales.xlsx?sheet=P&L'" in output.text
    assert "cells with errors" in output.text
    assert "merged across rows" in output.text
    assert await analyst.rows("FROM 'sales.xlsx?sheet=P&L'") == [["7"]]
    assert "It has: Sheet, P&L" in await analyst.error("FROM 'sales.xlsx?sheet=Q1'")
    assert "cannot be read as a workbook" in await analyst.error("FROM broken")


@pytest.mark.parametrize("cells", [["a;b", "c;d", "e;f"], ["a", 1.234, 2.345], ["a", "x\ny", 'say "hi", then']])
async def test_a_cell_of_a_workbook_stays_one_cell(analyst, project, cells):
    book = openpyxl.Workbook()
    for cell in cells:
        book.active.append([cell])
    book.save(project / "one.xlsx")
    output = await analyst.ask("FROM one")
    assert (output.view.rows, output.text.endswith("(2 rows)")) == ([[str(cell)] for cell in cells[1:]], True)


def test_a_database_with_no_dialect_of_its_own_is_read_and_screened(project):
    server = Server("other", sqlalchemy.create_engine(f"sqlite:///{make_database(project / 'shop.db')}"))
    job = Job(lambda _: False, lambda _: True)
    assert server.query("SELECT sum(total) FROM orders", job).rows == [["35"]]
    assert [table.name for table in server.tables(job)] == ["customers", "orders"]
    for write in ("WITH q AS (SELECT 0) DELETE FROM orders", "SELECT 1 DELETE FROM orders"):
        with pytest.raises(ToolError, match="read-only"):
            server.query(write, job)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(1, 1.5), (Decimal("1.1"), Decimal("1.12345")), (datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 5))],
)
async def test_a_column_of_objects_is_not_rounded_to_the_type_of_most(analyst, notebook, usual, odd):
    notebook["t"] = pandas.DataFrame({"v": [usual] * 5001 + [odd] + [usual] * 5000}, dtype=object)
    assert await analyst.rows("SELECT max(v) FROM t") == [[str(odd)]]


async def test_periods_and_bins_are_text_and_the_dataframe_is_left_alone(analyst, notebook):
    months = pandas.PeriodIndex(["2024-01", None], freq="M")
    notebook["t"] = frame = pandas.DataFrame({"month": months, "bin": pandas.cut([1, 20], [0, 5, 30])})
    assert await analyst.rows("FROM t ORDER BY bin") == [["2024-01", "(0, 5]"], [None, "(5, 30]"]]
    assert frame["month"].dtype == months.dtype


async def test_a_month_does_not_become_thirty_days(analyst, notebook):
    await analyst.bench.call(analyst.tool, query="SELECT INTERVAL 1 MONTH m, INTERVAL 40 DAY d", name="t")
    assert notebook["t"].iloc[0].tolist() == ["1 month", datetime.timedelta(40)]


async def test_numbers_typed_as_text_join_the_real_ones_of_the_first_visible_sheet(analyst, project):
    book = openpyxl.Workbook()
    book.active.append(["lookup"])
    book.active.sheet_state = "hidden"
    book.active = book.create_sheet("Sales")
    for row in (["amount", "rate", "units"], ["1.234,5", 1.125, "3.000"], [1.234, 2.125, "5"]):
        book.active.append(row)
    book.save(project / "t.xlsx")
    output = await analyst.ask("SELECT sum(amount)::DOUBLE, sum(rate)::DOUBLE FROM t")
    assert output.view.rows == [["1235.734", "3.25"]]
    assert "units is text, because 1.234 could be" in output.text


async def test_a_workbooks_durations_can_be_added(analyst, project):
    book = openpyxl.Workbook()
    for cell in ("took", datetime.timedelta(hours=30), datetime.timedelta(hours=2)):
        book.active.append([cell])
    book.save(project / "t.xlsx")
    assert await analyst.rows("SELECT sum(epoch(took::INTERVAL)) / 3600 FROM t") == [["32.0"]]


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame])
async def test_the_overview_follows_a_change_in_place_and_samples_no_other_table_again(analyst, notebook, make):
    async def overview():
        return await analyst.tool.overview(source, analyst.bench.guard)

    notebook |= {"cities": make({"name": ["Oslo"]}), "other": make({"n": [1]})}
    catalogue = analyst.tool.datasources.catalogue(source := analyst.tool.datasources.find(None))
    assert "Oslo" in await overview()
    untouched = catalogue.sampled["other"]
    (notebook["cities"].loc if make is pandas.DataFrame else notebook["cities"])[0, "name"] = "Rome"
    assert "name VARCHAR ['Rome']" in await overview()
    assert catalogue.sampled["other"] is untouched
