import csv
import io

import pytest

from tests.support.results import block, exported, page_of, result_of


def tables(*pages):
    document = result_of(*pages, formats=["csv"])
    files = exported(document)
    assert document.files == list(files)
    return {name: [*csv.reader(io.StringIO(one.decode("utf-8-sig")))] for name, one in files.items() if ".csv" in name}


def test_spans_are_resolved_and_each_table_has_its_file():
    spans = "<tr><th rowspan=2>Città</th><th colspan=2>Fees</th></tr><tr><td>a, b</td></tr><tr><td>1<br>2</td></tr>"
    two = block(f"<table>{spans}</table><table><tr><td>Second</td></tr></table>", "Table")
    assert tables(page_of(block("No table")), page_of(two, number=2)) == {
        "tables/page-0002-1.csv": [["Città", "Fees", "Fees"], ["Città", "a, b", ""], ["1 2", "", ""]],
        "tables/page-0002-2.csv": [["Second"]],
    }


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0", "＝1"])
def test_a_formula_stays_text(cell):
    assert [*tables(page_of(block(f"<table><tr><td> {cell}</td></tr></table>"))).values()] == [[[f"'{cell}"]]]


@pytest.mark.parametrize("cell", ["-12.5", "+3", "-1.234,50", "-4%", "-", "-1e5"])
def test_a_number_stays_a_number(cell):
    assert [*tables(page_of(block(f"<table><tr><td>{cell}</td></tr></table>"))).values()] == [[[cell]]]


def test_a_huge_span_is_bounded():
    (rows,) = tables(page_of(block("<table><tr><td colspan=9999 rowspan=9999>a</td></tr></table>"))).values()
    assert (len(rows), len(rows[0])) == (1, 1000)


def test_a_power_does_not_join_its_number_and_a_cell_needs_no_row():
    assert [*tables(page_of(block("<table><td>10<sup>3</sup></td><td>b</td></table>"))).values()] == [[["10^3", "b"]]]
