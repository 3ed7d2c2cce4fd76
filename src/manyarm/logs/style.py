"""The options that say how a table was saved, for what the file itself leaves open."""

from dataclasses import dataclass

from manyarm.errors import InputError, shown, unknown_name, whole

DAY_FIRST, MONTH_FIRST, SERIAL, SECONDS = DATES = ("day-first", "month-first", "serial", "seconds")


@dataclass(frozen=True)
class Style:
    sheet: str | None = None
    header_line: int | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        if self.header_line is not None:
            whole("header_line", self.header_line, 1)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {shown(self.decimal)}: give '.' or ','.")
        if self.dates not in (None, *DATES):
            raise unknown_name("form of dates", self.dates, DATES)
        if not isinstance(self.skip_bad_rows, bool):
            raise InputError(f"skip_bad_rows is {shown(self.skip_bad_rows)}: give True or False.")
        try:
            "a".encode(self.codec)
        except LookupError, TypeError:
            raise InputError(f"encoding is {shown(self.encoding)}: give one such as cp1252.") from None

    @property
    def codec(self) -> str:
        return "utf-8-sig" if self.encoding in (None, "utf-8", "utf8", "UTF-8") else self.encoding or ""
