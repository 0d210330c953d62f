import sys
import unicodedata

import pytest

from mmtline.cli.console import print_table, print_text
from mmtline.utils.text import escape_control_characters, escape_csv_cell


@pytest.mark.parametrize(
    "name",
    [
        *("=SUM(A1)", " +1", "@x", "-2", "\tx", "007", "1-2", "3E4", "1.10", "123456789012", ".5", "(12)", "$5", "50%"),
        *("MAR-12", "SEP2", "3 March", "1-Jan-26", "12 A", "9:30pm", "TRUE", "false", "#N/A"),
    ],
)
def test_escape_csv_cell_guards_what_a_spreadsheet_rewrites(name):
    assert escape_csv_cell(name) == f"'{name}"


@pytest.mark.parametrize(
    "value",
    ["T-1", "一号塔", "12", "0", "0007.jpg", "March", "Marker 12", "12 B", "2026-05-12T09:00:00", "", -33.5, None],
)
def test_escape_csv_cell_keeps_other_values(value):
    assert escape_csv_cell(value) == value


def test_escape_control_characters_leaves_no_control_or_surrogate():
    escaped = escape_control_characters("".join(map(chr, range(sys.maxunicode + 1))))
    assert not {unicodedata.category(character) for character in escaped} & {"Cc", "Cs", "Zl", "Zp"}
    assert escape_control_characters("塔 é\x1b[2J\n\u202e") == r"塔 é\x1b[2J\n\u202e"


def test_console_prints_names_as_text(capsys):
    print_table(["[b]\x07"], [["[red]a\x1b[2J\nb"]])
    print_text("c\x1b\nd")
    assert capsys.readouterr().out.split() == [r"[b]\x07", r"[red]a\x1b[2J\nb", r"c\x1b", "d"]
