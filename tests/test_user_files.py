import gzip
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from safechat.data.user_files import UserFile, labelled_rows, user_rows
from safechat.errors import DataError

ROWS = [("Hello, café; 😀", 0), ('You "utter"\nidiot', 1), ("=1+1", 0)]
BODY = '1,"Hello, café; 😀",0\n2,"You ""utter""\nidiot",1\n3,=1+1,0\n'
CLEAN = f"id,text,label\n{BODY}"
OBJECTS = [{"text": text, "context": None, "label": label} for text, label in ROWS]
LINES = "\n".join(map(json.dumps, OBJECTS))

SAVED = {
    "clean.csv": CLEAN.encode(),
    "mark.CSV": CLEAN.encode("utf-8-sig"),
    "wide.csv": CLEAN.encode("utf-16"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "title.csv": f"Messages\nExported on Monday, by us\n\n{CLEAN}\n,,\n".encode(),
    "padded.csv": f"All messages,,\n,,\n{CLEAN}".encode(),
    "case.csv": f"ID, Comment Text ,Is_Toxic\n{BODY}".encode(),
    "spaced.csv": CLEAN.replace(',"', ', "').replace("id,text,", "id, text, ").encode(),
    "index.csv": f",text,label\n{BODY}".encode(),
    "unknown-name.csv": f"id,said,label\n{BODY}".encode(),
    "semicolons.csv": (
        'sep=;\r\nText;Label\r\n"Hello, café; 😀";No\r\n"You ""utter""\nidiot";TRUE\r\n=1+1;0,0\r\n'
    ).encode(),
    "tabs.tsv": 'text\tlabel\nHello, café; 😀\tok\n"You ""utter""\nidiot"\ty\n=1+1\tf'.encode(),
    "export.jsonl": f"{LINES}\n\n".encode("utf-8-sig"),
    "lines.json": LINES.encode(),
    "list.json": json.dumps(OBJECTS, indent=1).encode("utf-8-sig"),
    "wrapped.json": json.dumps({"count": 3, "rows": OBJECTS}).encode(),
}


def read(path):
    return [(row.text, row.labels["label"]) for row in labelled_rows(path)]


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    assert read(saved(tmp_path, name, SAVED[name])) == ROWS


def test_workbooks_and_parquet_read_the_same(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    for part in (ROWS[:1], ROWS[1:]):
        sheet = book.create_sheet()
        for row in (["Our chat"], [], ["Message", "Toxic"], *((t, bool(y)) for t, y in part)):
            sheet.append(row)
    book.save(tmp_path / "chat.xlsx")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(OBJECTS), tmp_path / "chat.parquet")
    assert read(tmp_path / "chat.xlsx") == read(tmp_path / "chat.parquet") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "text,label\nhi,0\n\nbye,maybe\n", "line 4: the label is 'maybe'"),
        ("a.csv", "text,label\nhi,0\nbye,-1\n", "line 3: the label is '-1'"),
        ("a.csv", "text,label\nhi,0\nbye,\n", "line 3: there is no label"),
        ("a.csv", "text,label\nhi,0\nbye,0\n", "both labels"),
        ("a.csv", "text,mood\nhi,0\n", "no label column"),
        ("a.csv", "post,comment,label\na,b,1\n", "'post', 'comment'.*--column"),
        ("a.csv", "hello there,0\nyou idiot,1\n", "no text column"),
        ("a.csv", "text,label\nhi,0\ncafé,1\n".encode("cp1252"), "line 3.*UTF-8"),
        ("a.csv", "text,label\n", "no messages"),
        ("a.json", '{"messages": [{"text": "hi"', "Could not read"),
        ("a.json", "[" * 1000, "nests"),
        ("a.jsonl", "hello\n", "line 1: not JSON"),
        ("a.xlsx", "text,label\n", "Could not read"),
        ("a.doc", "", "must end in"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        labelled_rows(saved(tmp_path, name, content))


def test_any_two_labels_or_none(tmp_path):
    path = saved(tmp_path, "a.csv", "review,sentiment\nlovely,Positive\nawful,NEGATIVE\n")
    assert [row.labels["label"] for row in labelled_rows(path, ("positive", "negative"))] == [0, 1]
    assert [row.kind for row in user_rows(path)] == ["positive", "negative"]
    for name, top in (("a.txt", ""), ("b.csv", "text\n")):
        path = saved(tmp_path, name, f'{top}nice message, friend\n\n"so" true\n')
        assert [row.text for row in user_rows(path)] == ["nice message, friend", '"so" true']


def test_a_bad_row_costs_only_itself(tmp_path):
    content = 'id,text\n1,"two\nlines"\n2,"unclosed\n3,fine\n4,too,many\n5,"fine, too"\n6;cut\n'
    rows = list(UserFile(saved(tmp_path, "a.csv", content)))
    assert [row.place for row in rows if row.problem] == ["line 4", "line 6", "line 8"]
    assert [row.text for row in rows] == ["two\nlines", "", "fine", "", "fine, too", ""]
    assert rows[3].cells == {"id": "4", "text": "too", "unparsed": "many"}


def test_conversation_logs_give_each_turn_its_role_and_context(tmp_path):
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "Hello"},
    ]
    line = json.dumps({"model": "m", "messages": turns})
    rows = list(UserFile(saved(tmp_path, "a.jsonl", f"{line}\n{line}\n")))
    spoken = [(row.role, row.text, row.context) for row in rows if row.text]
    assert spoken == [("user", "Hi", None), ("assistant", "Hello", "Hi")] * 2
    assert rows[5].cells == {"conversation": 2, "model": "m", **turns[0]}
    assert rows[5].role is None


def test_a_members_rank_is_not_taken_for_the_operators_role(tmp_path):
    path = saved(tmp_path, "a.csv", "role,text\nuser,hi\nDeveloper,bye\n")
    assert [(row.role, row.text) for row in UserFile(path)] == [("user", "hi"), ("user", "bye")]


def test_a_discord_message_answers_its_reference_or_the_speaker_before(tmp_path):
    messages = [
        {"id": "1", "content": "first", "author": {"id": "a"}},
        {"id": "2", "content": "second", "author": {"id": "a"}},
        {"id": "3", "content": "third", "author": {"id": "b"}},
        {"id": "4", "content": "reply", "author": {"id": "c"}, "reference": {"messageId": "1"}},
    ]
    path = saved(tmp_path, "a.json", json.dumps({"guild": {"id": "9"}, "messages": messages}))
    assert [row.context for row in UserFile(path)] == [None, None, "second", "first"]
