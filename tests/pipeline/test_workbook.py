"""Excel workbooks, as openpyxl writes them."""

import zipfile

import openpyxl
import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats import workbook
from pipeline.formats.reading import read_lines
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

PAIRS = [("Wet floor", "Nasser Boden"), ('Press "Stop",\nthen wait', "„Stopp“ drücken,\ndann warten")]
HEADED = [("English", "German"), *PAIRS]


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def rows(path, **options):
    return list(read_rows(Corpus("a", path=str(path), **options), ("en", "de"), Fetcher({})))


def pairs(path, **options):
    return [row.problem or row[:2] for row in rows(path, **options)]


def test_every_sheet_is_read_by_its_own_header(tmp_path, caplog):
    backwards = [("Signs",), (), ("ID", "de", "en"), (7, "Ausgang", "Exit"), (8, 110, 112)]
    path = save(tmp_path / "a.xlsx", About=[("Owner", "Facilities")], First=HEADED, Blank=[], Second=backwards)
    assert pairs(path) == [*PAIRS, ("Exit", "Ausgang"), ("112", "110")]
    assert (rows(path)[2].file, rows(path)[2].line) == (f"{path} [Second]", 4)
    assert "names en and de: About." in caplog.text


def test_rows_and_columns_are_counted_as_excel_shows_them(tmp_path):
    path = save(tmp_path / "a.xlsx", Only=[(), (), *[(None, None, *pair) for pair in PAIRS]])
    assert pairs(path) == PAIRS
    assert [(*row[:2], row.line) for row in rows(path, columns=(4, 3))] == [(*PAIRS[0][::-1], 3), (*PAIRS[1][::-1], 4)]


def test_sheets_without_headers_are_all_read(tmp_path):
    assert pairs(save(tmp_path / "a.xlsx", A=PAIRS[:1], Notes=[("Checked in May",)], B=PAIRS[1:])) == PAIRS


def test_it_is_recognised_without_its_suffix_and_inside_an_archive(tmp_path):
    assert pairs(save(tmp_path / "export", Only=HEADED)) == PAIRS
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "export", "terms.xlsx")
    assert pairs(tmp_path / "a.zip") == PAIRS


def test_refusals(tmp_path, monkeypatch):
    path = tmp_path / "a.xlsx"
    with pytest.raises(UserError, match="no sheet with two columns"):
        pairs(save(path, Only=[("One",), ("Two",)]))
    with pytest.raises(UserError, match="which columns hold en and de"):
        pairs(save(path, Only=[("English", "French"), ("Exit", "Sortie")]))
    with pytest.raises(UserError, match="a workbook, not lines of text"):
        list(read_lines(str(path)))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UserError, match="cut short or damaged"):
        pairs(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "No sheets here")
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        pairs(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100_000)
    assert save(path, Only=HEADED * 1000).stat().st_size < 100_000
    with pytest.raises(UserError, match="unpacks to more than 100,000 bytes"):
        pairs(path)


def test_a_far_stray_cell_is_named_and_a_far_empty_one_is_harmless(tmp_path):
    book = openpyxl.load_workbook(path := save(tmp_path / "a.xlsx", Only=HEADED))
    book.active["XFD5000"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    assert pairs(path) == PAIRS
    book.active["XFD5000"] = "x"
    book.save(path)
    with pytest.raises(UserError, match=r"7 filled cells that reaches out to XFD5000\."):
        pairs(path)
