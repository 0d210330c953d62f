"""Escaping of users' text for spreadsheets and terminals."""

import re
from typing import Any

_MONTH = r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"  # noqa: E501
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# A spreadsheet shows integers of up to 11 digits unchanged.
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_CONVERTED_VALUE = re.compile(
    rf"""[($€£¥]{{0,2}}[.,]?\d[\d\s.,:/%e+-]*[)$€£¥]?  # numbers, amounts and numeric dates: 007, 1-2, 3E4, .5, (12)
    | \d[\d:.]*\s*[ap]m?                               # times: 12 A, 9:30pm
    | (?:\d+[\s./-]*)?{_MONTH}[\s.,/-]*\d[\d\s,/-]*    # dates with a month name: MAR-12, SEP2
    | \d+[\s./-]*{_MONTH}
    | true | false | \#(?:n/a|name\?|(?:null|div/0|value|ref|num)!)""",
    re.IGNORECASE | re.VERBOSE,
)
# C0 and C1 controls, line separators, bidirectional overrides, and the surrogates of undecodable file names.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_csv_cell(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would run as a formula or convert to another type."""
    if not isinstance(value, str) or _PLAIN_INTEGER.fullmatch(value):
        return value
    return f"'{value}" if _FORMULA.match(value) or _CONVERTED_VALUE.fullmatch(value.strip()) else value


def escape_control_characters(text: str) -> str:
    """Replace each control character, line breaks included, with its Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
