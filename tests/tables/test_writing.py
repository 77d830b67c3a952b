"""The input's values stay as they were, and added text stays text."""

import csv
import json
from datetime import date, datetime

import openpyxl
import pytest

from cli.tables.files import open_table, save_table
from tests.tables.test_reading import workbook

FORMULAS = ["=1+1", "+SUM(A1)", "- item", "@A1", "\t=1", "\r=1", "{=1}", "<r><t>x</t></r>", "http://a.example"]


@pytest.fixture
def convert(tmp_path):
    def write(content, name, output, answers=None):
        source = tmp_path / name
        content.save(source) if name.endswith("xlsx") else source.write_bytes(content.encode())
        table = open_table(source, lambda _: True)
        rows = list(table.rows)
        added = [[answer, None] for answer in answers or ["A"] * len(rows)]
        save_table(tmp_path / output, table, ["answer", "error"], zip(rows, added, strict=True))
        return tmp_path / output

    return write


def cells(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def test_csv_keeps_its_values_and_its_dialect(convert):
    content = '\ufeffid;;id;Answer;error\r\n007;=A1;1e5;" a\nb ";+49 30\r\n12345678901234567890;01/02/2024\r\n'
    assert convert(content, "in.csv", "out.csv").read_bytes().decode() == (
        "\ufeffid;;id;Answer;error;answer_2;error_2\r\n"
        '007;=A1;1e5;" a\nb ";+49 30;A;\r\n12345678901234567890;01/02/2024;;;;A;\r\n'
    )
    first = json.loads(convert(content, "in.csv", "out.jsonl").read_text().splitlines()[0])
    assert list(first) == ["id", "column_2", "id_2", "Answer", "error", "answer_2", "error_2"]
    assert list(first.values()) == ["007", "=A1", "1e5", " a\nb ", "+49 30", "A", None]
    row = cells(convert(content, "in.csv", "out.xlsx"))[1]
    assert [(cell.value, cell.data_type) for cell in row[:3]] == [("007", "s"), ("=A1", "s"), ("1e5", "s")]


def test_json_lines_keep_their_spelling(convert):
    line = r'{"z":123456789012345678901234567890, "a":1.10,"e":1E400,"s":"\u00e9\ud800","t":true,"f":"=1"}'
    written = convert(f"{line}\n{{}}\nnot JSON\n", "in.jsonl", "out.jsonl", ["a\u2028b", "B", None]).read_text()
    first, second, third = written.splitlines()
    assert first == line[:-1] + r', "answer": "a\u2028b", "error": null}'
    assert second == '{"answer": "B", "error": null}'
    assert json.loads(third)["unreadable_line"] == "not JSON"
    as_csv = convert(line, "in.jsonl", "out.csv").read_text("utf-8-sig").splitlines()[1]
    assert as_csv == "123456789012345678901234567890,1.10,1E+400,é?,true,'=1,A,"
    as_cells = [cell.value for cell in cells(convert(line, "in.jsonl", "out.xlsx"))[1]]
    assert as_cells == ["123456789012345678901234567890", 1.1, "1E+400", "é?", True, "=1", "A", None]


def test_a_workbook_keeps_its_types_and_number_formats(convert):
    moment = datetime(2024, 3, 1, 9, 30, 15)  # noqa: DTZ001
    book = workbook(Data=[list("abcdefgh"), ["007", 501, 0.125, False, moment, date(2024, 3, 1), 1e20, " x\n"]])
    for cell, number_format in {"B2": "00000", "C2": "0.00%", "F2": "dd/mm/yyyy"}.items():
        book["Data"][cell].number_format = number_format
    after = cells(output := convert(book, "in.xlsx", "out.xlsx"))[1]
    before = cells(output.with_name("in.xlsx"))[1]
    assert [(c.value, c.data_type, c.number_format) for c in after[:8]] == [
        (c.value, c.data_type, c.number_format) for c in before
    ]
    record = json.loads(convert(book, "in.xlsx", "out.jsonl").read_text())
    assert list(record.values())[:6] == ["007", "00501", 0.125, False, "2024-03-01 09:30:15", "2024-03-01"]


def test_a_number_keeps_its_last_digit(convert):
    assert cells(convert('{"a": 0.30000000000000004}', "in.jsonl", "out.xlsx"))[1][0].value == 0.1 + 0.2


@pytest.mark.parametrize(("output", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_an_answer_is_never_a_formula_in_a_text_file(convert, output, delimiter):
    answers = [*FORMULAS[:6], "-5", -5, "a\r=1"]
    with convert("id\n" + "1\n" * len(answers), "in.csv", output, answers).open(newline="") as file:
        written = [row[1] for row in csv.reader(file, delimiter=delimiter)][1:]
    assert written == [*(f"'{each}" for each in FORMULAS[:6]), "-5", "-5", "a\r=1"]


def test_an_answer_is_never_a_formula_or_a_link_in_a_workbook(convert):
    output = convert("id\n" + "1\n" * len(FORMULAS), "in.csv", "out.xlsx", FORMULAS)
    assert {(row[1].data_type, row[1].hyperlink) for row in cells(output)} == {("s", None)}
    assert [row.cells[1] for row in open_table(output, lambda _: True).rows] == FORMULAS


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.xlsx"])
def test_a_failed_write_leaves_the_old_output(convert, tmp_path, output):
    before = convert("id\n1\n", "in.csv", output).read_bytes()
    with pytest.raises(ValueError, match="zip"):
        convert("id\n1\n2\n", "in.csv", output, ["too few"])
    assert (tmp_path / output).read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", output}
