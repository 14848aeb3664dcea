import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from filelock import FileLock
from processes import python

from safechat.archives import judging, scanning
from safechat.archives.calendar import Calendar
from safechat.cli.app import app
from safechat.data.user_files import UserFile
from safechat.errors import DataError, InputError

TEXTS = ["Good morning, all", "You stupid idiot.", "I will kill you.", 'Two\n"lines" 😀']


@pytest.fixture
def scan(pipe, tmp_path, monkeypatch):
    """Runs `safechat scan` in a folder of its own, with the judge that is loaded already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(judging, "pipeline", lambda _: pipe)
    return lambda *arguments: app(["scan", *arguments], standalone_mode=False)


def write_lines(path, objects):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in objects))


def cells(path):
    return [message.cells for message in UserFile(path)]


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"])
def test_each_format_has_the_users_columns_and_the_verdicts(scan, pipe, tmp_path, extension):
    rows = [{"id": f"00{at}", "Score": "mine", "text": text} for at, text in enumerate(TEXTS)]
    write_lines(tmp_path / "in.jsonl", rows)
    scan("in.jsonl", "-o", f"out.{extension}")
    written = cells(tmp_path / f"out.{extension}")
    assert [dict(list(row.items())[:3]) for row in written] == rows
    assert [row["action"] for row in written] == ["allow", "rephrase", "block", "allow"]
    found = [(str(row["flagged"]), float(row["safechat_score"])) for row in written]
    assert found == [(str(each.flagged), each.score) for each in pipe.check_batch(TEXTS)]
    assert {path.name for path in tmp_path.iterdir()} == {"in.jsonl", f"out.{extension}"}


def test_text_stays_text_in_a_spreadsheet(scan, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "-2.5", "#N/A", "bell\x07"]
    write_lines(tmp_path / "in.jsonl", ({"text": text, "=id": 2**60} for text in texts))
    scan("in.jsonl", "-o", "out.csv")
    scan("in.jsonl", "-o", "out.xlsx")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[1] == "'=id"
    assert [row[0] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2+3", *texts[3:]]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in (*sheet["A"], *sheet["B"])} == {"s"}
    assert [cell.value for cell in sheet["A"]][1:6] == texts[:5]
    assert sheet["B2"].value == str(2**60)


def test_what_a_worksheet_would_cut_off_is_refused(scan, tmp_path):
    write_lines(tmp_path / "in.jsonl", [{"text": "hi"}, {"text": "a " * 20_000}])
    with pytest.raises(DataError, match="line 2 has more"):
        scan("in.jsonl", "-o", "out.xlsx")


def test_parquet_keeps_its_types(scan, tmp_path):
    sent = datetime(2024, 1, 2, tzinfo=UTC)
    table = pyarrow.Table.from_pylist([{"text": "hi", "at": sent, "n": Decimal("1.50"), "l": [1]}])
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    scan("in.parquet", "-o", "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").select(range(4)).equals(table)


def test_parquet_rounds_no_number(scan, tmp_path):
    columns = {"id": [2**60 + 1, 2], "n": [1, 1.5], "mixed": [2**60 + 1, 1.5], "huge": [2**70, 2]}
    rows = [{"text": "hi"}, {"text": "bye"}]
    for name, values in columns.items():
        rows = [row | {name: value} for row, value in zip(rows, values, strict=True)]
    write_lines(tmp_path / "in.jsonl", rows)
    scan("in.jsonl", "-o", "out.parquet")
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet").select(list(columns))
    as_text = {name: list(map(str, columns[name])) for name in ("mixed", "huge")}
    assert written.to_pydict() == columns | as_text


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_bad_row_is_kept_and_named(scan, tmp_path, capsys, extension):
    lines = [b'{"text": "hi"}', b"", b"{broken", b'{"text": "caf\xe9"}', b'{"id": 1}', b'"bye"']
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines))
    scan("in.jsonl", "-o", f"out.{extension}")
    written = cells(tmp_path / f"out.{extension}")
    assert [(row["error"] or "")[:6] for row in written] == ["", "line 3", "line 4", "line 5", ""]
    assert [row["action"] or None for row in written] == ["allow", None, None, None, "allow"]
    assert written[1]["unparsed"] == "{broken"
    assert "in.jsonl, line 3: not JSON" in capsys.readouterr().err


def test_a_conversation_is_judged_in_context_and_rephrased(scan, pipe, tmp_path):
    said = ["You stupid idiot.", "She is a stupid idiot.", "Exactly!", "The fucking van is late."]
    roles = ["system", "user", "assistant", "assistant"]
    turns = [{"role": role, "content": text} for role, text in zip(roles, said, strict=True)]
    write_lines(tmp_path / "in.jsonl", [{"messages": turns}])
    scan("in.jsonl", "-o", "out.jsonl", "--rephrase")
    system, _, agreement, sworn = cells(tmp_path / "out.jsonl")
    assert (system["flagged"], system["score"]) == (False, None)
    assert (agreement["action"], agreement["stance"]) == ("block", "agree")
    assert sworn["rewrite"] == pipe.rephrase(said[3], [said[2]]).text
    assert "van" in sworn["rewrite"]


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_scan_carries_on_unless_the_file_changed(
    scan, tmp_path, monkeypatch, changed
):
    write_lines(tmp_path / "in.jsonl", ({"text": text} for text in TEXTS * 2))
    monkeypatch.setattr(scanning, "BATCH_ROWS", 3)
    judged = []

    def judge_and_stop_once(task, cases):
        judged.append(len(cases))
        if len(judged) == 2:
            raise SystemExit
        return judging.judge_batch(task, cases)

    monkeypatch.setattr(scanning, "judge_batch", judge_and_stop_once)
    with pytest.raises(SystemExit):
        scan("in.jsonl", "-o", "out.csv")
    assert not (tmp_path / "out.csv").exists()
    with (tmp_path / "out.csv.safechat-partial").open("a") as journal:
        journal.write('[{"flagged":tr')
    if changed:
        write_lines(tmp_path / "in.jsonl", ({"text": text} for text in TEXTS[::-1] * 2))
    scan("in.jsonl", "-o", "out.csv")
    assert sum(judged[2:]) == (8 if changed else 5)
    scan("in.jsonl", "-o", "unbroken.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_nothing_is_overwritten_unasked_and_the_input_never(scan, tmp_path):
    for name in ("in.csv", "old.csv"):
        (tmp_path / name).write_text("text\nhi\n")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "in.csv")
    for arguments in (
        ["-o", "./in.csv"],
        ["-o", "link.csv"],
        ["-o", "a.csv", "--report", "in.csv"],
    ):
        with pytest.raises(InputError, match="is the input"):
            scan("in.csv", "--overwrite", *arguments)
    with pytest.raises(InputError, match="--overwrite"):
        scan("in.csv", "-o", "old.csv")
    with FileLock(tmp_path / "old.csv.safechat-lock"), pytest.raises(DataError, match="Another"):
        scan("in.csv", "-o", "old.csv", "--overwrite")
    assert (tmp_path / "in.csv").read_text() == (tmp_path / "old.csv").read_text() == "text\nhi\n"


def test_the_report_sums_up_and_escapes(scan, tmp_path):
    texts = ["Good morning", "<script>x</script> You stupid idiot.", "Good night"]
    days = ["01/02/2024 09:30", "01/02/2024 23:00", "13/02/2024"]
    write_lines(tmp_path / "in.jsonl", map(lambda t, d: {"text": t, "Date": d}, texts, days))
    scan("in.jsonl", "-o", "out.csv", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;x" in page
    assert "<td>insult</td><td>1 (33.3%)</td>" in page
    assert "<td>2024-02-01</td><td>2</td><td>1 (50.0%)</td>" in page


def first_day(*spellings):
    calendar = Calendar(["at"])
    for spelling in spellings:
        calendar.add({"at": spelling}, False)
    return next(iter(calendar.periods()[1]))


def test_a_date_reads_the_same_however_it_is_spelt_or_is_called_unclear():
    alone = ["2024-02-01T09:30:00.123+01:00", "1.2.2024 9:30", "Feb 1, 2024 9:30 PM", "20240201"]
    alone += [1706779800, "1706779800.0002", 1706779800000, datetime(2024, 2, 1, 9, tzinfo=UTC)]
    alone += ["45323,4"]
    assert {first_day(each) for each in alone} == {date(2024, 2, 1)}
    assert first_day("2/1/24", "2/13/24") == first_day("1/2/24", "13/2/24") == date(2024, 2, 1)
    with pytest.raises(DataError, match="day or the month"):
        first_day("01/02/2024")


def test_a_scan_imports_no_torch(pipe, tmp_path):
    pipe.check("So that it is compiled.")
    (tmp_path / "in.txt").write_text("hi\n")
    command = ("-m", "safechat", "scan", tmp_path / "in.txt", "-o", tmp_path / "out.csv")
    result = python("-X", "importtime", *command)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Judged 1 of 1" in result.stdout
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers", "matplotlib"}
