"""Files as people save them give the prompts of a clean one, or a message that names the cause."""

from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from cli.client import ClientError
from cli.run.prompt import Prompt
from cli.tables.files import open_table

CLEAN = 'id,Customer name,text\n007,王芳,"Hello, ""you""\nthere"\n008,Bo,a;b\u2028c\n'
PROMPT = "{{ id }}|{{ Customer name }}|{{ text }}"
EXPECTED = ['007|王芳|Hello, "you"\nthere', "008|Bo|a;b\u2028c"]


@pytest.fixture
def prompts(tmp_path):
    """Each row's prompt, or its problem."""

    def read(content, prompt=PROMPT, name="in.csv", encoding="utf-8", **options):
        path = tmp_path / name
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        template = Prompt(prompt, None)
        table = open_table(path, template.fits, encoding, **options)
        messages = template.for_columns(table.columns)

        def filled(row):
            try:
                return row.problem or messages(row.cells)[0]["content"]
            except ValueError as error:
                return str(error)

        return [filled(row) for row in table.rows]

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


SEMICOLONS = 'id;Customer name;text\n007;王芳;"Hello, ""you""\nthere"\n008;Bo;"a;b\u2028c"\n'
SAVED = {
    "clean": CLEAN,
    "byte order mark": f"\ufeff{CLEAN}",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "a delimiter hint": f"sep=;\n{SEMICOLONS}",
    "tabs": 'id\tCustomer name\ttext\n007\t王芳\t"Hello, ""you""\nthere"\n008\tBo\ta;b\u2028c\n',
    "empty rows": "\n,,\n" + CLEAN.replace("\n008", "\n\n , ,\n008") + ",,\n\n",
    "a title": f"Tickets, March\n{CLEAN}",
    "a padded title": f"Tickets;;\nFrom;March;\n;;\n{SEMICOLONS}",
    "a block above": f"a,b,c\nd,e,f\n\n{CLEAN}",
    "letter case and spacing": CLEAN.replace("id,Customer name,text", "ID ,customer_NAME,\u00a0Text"),
    "spaces after commas": 'id, Customer name, text\n007, 王芳, "Hello, ""you""\nthere"\n008, Bo, a;b\u2028c\n',
    "trailing commas": CLEAN.replace("c\n", "c,,\n"),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "joined files": CLEAN.replace("\n008", "\n\ufeffid,Customer name,text\n008"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_csv_reads_like_the_clean_one(prompts, content):
    assert prompts(content) == EXPECTED


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_must_be_named(prompts, encoding):
    content = "编号,内容\n01,你好\n"
    assert prompts(content, "{{ 编号 }} {{内容}}", encoding=encoding) == ["01 你好"]
    with pytest.raises(ClientError, match=r"is not UTF-8 text.*--encoding gbk"):
        prompts(content.encode(encoding), "{{ 内容 }}")


def test_one_column_keeps_its_commas(prompts):
    assert prompts('Report\ntext\nHello, you; there\n"a ""b"""\n', "{{ text }}") == ["Hello, you; there", 'a "b"']


def test_a_title_may_be_a_columns_name(prompts):
    assert prompts("Review\nid;review\n1;good, cheap\n", "{{ review }}") == ["good, cheap"]


def test_tsv_may_have_no_quoting(prompts):
    content = 'id\ttext\n1\t"Hi" she said\n2\t"open\n3\tend\n'
    assert prompts(content, "{{ text }}", "in.tsv") == ['"Hi" she said', '"open', "end"]


def test_a_bad_row_has_a_problem_of_its_own(prompts):
    short, split, empty, long = prompts(f"id,text,more\n1,a\n2,b,c,d\n3,,\n4,{'x' * 200_000},\n", "{{text}}{{more}}")
    assert (short, long) == ("a", "x" * 200_000)
    assert "has 4 cells and the header 3" in split
    assert "are empty" in empty


def test_the_header_row_can_be_given(prompts):
    content = "from,March\nid,text\n1,a\n"
    with pytest.raises(ClientError, match="no column text"):
        prompts(content, "{{ text }}")
    assert prompts(content, "{{ text }}", header_row=2) == ["a"]


def test_ways_to_name_a_column(prompts):
    content = "e-mail,Price (USD),,range,x,x,Größe cm\nm,5,blank,r,x1,x2,g\n"
    prompt = "{{e-mail}} {{ price (usd) }} {{ column_3 }} {{ range }} {{ column_6 }} {{ row['Größe cm'] | upper }}"
    assert prompts(content, prompt + "{% if e_mail %}!{% endif %}") == ["m 5 blank r x2 G!"]


def test_a_cell_is_never_a_template(prompts):
    assert prompts("id,text\n1,{{ id }} <b>&\n", "{{ text }}") == ["{{ id }} <b>&"]


@pytest.mark.parametrize(
    ("content", "prompt", "name", "message"),
    [
        (CLEAN, "{{ txt }}", "in.csv", "There is no column txt. The columns are: id, Customer name, text."),
        (f"Title\n{SEMICOLONS}", "{{ Client name }}", "in.csv", "Client name. The columns are: id, Customer name, te"),
        ("text\nHello, you\nBye\n", "{{ txt }}", "in.csv", "The columns are: text."),
        (CLEAN, "{{ Bo }}", "in.csv", "There is no column Bo"),
        (CLEAN, "{% if nope %}{{ text }}{% endif %}", "in.csv", "There is no column nope"),
        (CLEAN, "Classify {text}", "in.csv", "names no column"),
        (CLEAN, "{{ text | nope }}", "in.csv", "The prompt has a mistake"),
        (CLEAN, "{{ text }", "in.csv", "The prompt has a mistake"),
        ("a,a\n1,2\n", "{{ a }}", "in.csv", "Write {{ column_1 }} or {{ column_2 }}"),
        ('id,text\n1,a\n2,"open\n3,c\n', "{{ text }}", "in.csv", "line 3: a cell starts with a quote"),
        ("id,text\n".encode("utf-16-le"), "{{ text }}", "in.csv", "--encoding utf-16-le"),
        ("\n\n", "{{ text }}", "in.csv", "is empty"),
        ('[\n{"text": "a"},\n{"text": "b"}\n]', "{{ text }}", "in.jsonl", "is not JSON Lines"),
        ('{\n"text": "a"\n}', "{{ text }}", "in.jsonl", "is not JSON Lines"),
        (CLEAN, "{{ text }}", "in.jsonl", "No line of"),
        (CLEAN, "{{ text }}", "in.xlsx", "is not an xlsx workbook"),
        (CLEAN, "{{ text }}", "in.xls", "must end in one of"),
    ],
)
def test_a_message_names_the_cause(prompts, content, prompt, name, message):
    with pytest.raises(ClientError) as raised:
        prompts(content, prompt, name)
    assert message in str(raised.value)


def test_json_lines(prompts):
    lines = [
        '\ufeff{"text": "a\u2028b\x85c", "n": 12345678901234567890123}',
        "",
        '{"n": 1.10, "text": {"k": [true, null, 2.50]}, "late": 1}',
        '{"text": false}',
        '{"TEXT": "upper", "n": null}',
        '{"text": "cut',
        "[1]",
    ]
    *good, cut, array = prompts("\r\n".join(lines), "{{ Text }}|{{ n }}", "in.jsonl")
    assert good == ["a\u2028b\x85c|12345678901234567890123", '{"k":[true,null,2.5]}|1.1', "false|", "upper|"]
    assert (cut[:19], array) == ("Line 6 is not JSON:", "Line 7 is not a JSON object.")


@pytest.mark.parametrize("depth", [500, 50_000])
def test_a_line_nested_too_deeply_fails_only_its_row(prompts, depth):
    good, deep = prompts('{"a": 1}\n{"a": ' + "[" * depth + "]" * depth + "}", "{{ a }}", "in.jsonl")
    assert (good, "nested more than 64 levels" in deep) == ("1", True)


def test_a_missing_inner_field_fails_only_its_row(prompts):
    good, bad = prompts('{"user": {"name": "Bo"}}\n{"user": {}}', "{{ user.name }}", "in.jsonl")
    assert (good, bad[:30]) == ("Bo", "The prompt cannot be filled in")


def test_a_workbooks_values_reach_the_prompt_as_people_read_them(prompts):
    values = ["007", 42, 0.5, True, date(2024, 3, 1), datetime(2024, 3, 1, 9, 30), time(9, 30), timedelta(hours=26)]  # noqa: DTZ001
    book = workbook(Data=[[], [None, "Title"], [], [None, "id", "V"], *([None, 1, v] for v in [*values, "#N/A", 501])])
    book["Data"]["C14"].number_format = "00000"
    shown = "007|42|0.5|true|2024-03-01|2024-03-01 09:30:00|09:30:00|26:00:00|#N/A|00501"
    assert prompts(book, "{{ v }}", "in.xlsx") == shown.split("|")


def test_the_sheet_is_the_first_with_the_columns_or_the_one_named(prompts):
    book = workbook(Notes=[["Read me"]], Blank=[], Old=[["text"], ["old"]], A=[["text"], ["a"]], B=[["text"], ["b"]])
    book["Old"].sheet_state = "hidden"
    assert prompts(book, "{{ text }}", "in.xlsx") == ["a"]
    assert prompts(book, "{{ text }}", "in.xlsx", sheet="b") == ["b"]
    with pytest.raises(ClientError, match="The sheets are: Notes, Blank, Old, A, B"):
        prompts(book, "{{ text }}", "in.xlsx", sheet="C")


@pytest.mark.parametrize(
    "rows", [["first", "I like email, text, and phone", "foo, bar"], ["a", "```python", "```", "b"]]
)
def test_a_one_column_file_keeps_rows_that_look_like_something_else(prompts, rows):
    assert prompts("\n".join(["text", *rows]), "{{ text }}") == rows


def test_a_long_whole_number_in_a_workbook_keeps_its_digits(prompts):
    book = workbook(Sheet=[["id"], [1234567890123456]])
    assert prompts(book, "{{ id }}", "in.xlsx") == ["1234567890123456"]
