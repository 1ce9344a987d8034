"""From a table of any origin to a log: which rows are labels, and which are left out."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nextact.errors import InputError, option
from nextact.readers.columns.roles import ROLES, assign_roles
from nextact.readers.columns.table_reader import TableReader, context_columns
from nextact.readers.columns.times import UNIT_WORDS
from nextact.readers.log import BadRowsError, Log, listed_rows
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.table import Table
from nextact.readers.tools.exports import OTHER, is_totals

_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+1[1-9]")
_RULE = re.compile(r"[-=+: ]*[-=]{3}[-=+: ]*")


def table_log(table: Table, settings: ReadSettings) -> Log:
    """The labels in a table. Ends that it does not state are marked, and not yet filled in."""
    if table.parsed:
        return _skipping_bad_rows(table, settings, lambda of: _parsed_log(of, settings))
    if table.roles:
        fixed = {**dict.fromkeys(ROLES, ""), **table.roles, **settings.columns}
        settings = replace(settings, columns=fixed)
    roles = assign_roles(table, settings.columns)
    table = _with_title_noted(table, roles)
    table = data_rows(table, roles["start"] if "start" in roles else roles["end"])
    for role in filter(roles.__contains__, ("episode", "date")):
        table = _filled_down(table, roles, role)
    _check_not_rounded(table, roles)
    return _skipping_bad_rows(
        table, settings, lambda of: TableReader(of, {**roles}, settings).read()
    )


def _parsed_log(table: Table, settings: ReadSettings) -> Log:
    columns = {name: table.column(i) for i, name in enumerate(table.header)}
    log = Log.of(table.notes, source=table.source, row=table.rows, **columns)
    own = [name.removeprefix(OTHER) if name.startswith(OTHER) else "" for name in table.header]
    chosen = context_columns(replace(table, header=own), settings)
    unused = tuple(name for i, name in enumerate(own) if name and i not in chosen.values())
    return replace(log, context={name: table.names(i) for name, i in chosen.items()}, unused=unused)


def _skipping_bad_rows(table: Table, settings: ReadSettings, read: Callable[[Table], Log]) -> Log:
    """Read a table, and again without each kind of bad row if the user has allowed that."""
    while True:
        try:
            return read(table.checked())
        except BadRowsError as error:
            bad, kept = error.positions, np.ones(len(table.rows), dtype=bool)
            kept[bad] = False
            if not kept.any():
                raise
            if not settings.skip_bad_rows:
                rows = "this row" if len(bad) == 1 else f"all {len(bad):,} such rows"
                skip = option("skip_bad_rows", True)
                raise InputError(f"{error} To leave out {rows}, give {skip}.") from None
            places = listed_rows([(table.source, row) for row in table.rows[bad]], len(bad))
            first = f". Row {table.rows[bad[0]]}" * (len(bad) > 1)
            note = f"Left out: {places}{first}{error.fault}."
            table = replace(table.take(np.flatnonzero(kept).tolist()), notes=(*table.notes, note))


def data_rows(table: Table, start: int) -> Table:
    """Without a rule, a row of units or of totals, or the headers of files joined end to end."""
    starts, header, notes = table.column(start), table.header, table.notes
    dropped: set[int] = set()

    def row_at(position: int) -> list[str]:
        return [cell_text(table.column(i)[position]) for i in range(len(header))]

    if header[start] and header[start] in starts:
        repeated = (i for i, cell in enumerate(starts) if cell == header[start])
        dropped.update(i for i in repeated if row_at(i) == header)
    for edge in (0, len(starts) - 1) if len(starts) else ():
        if _RULE.fullmatch("".join(row_at(edge))):
            dropped.add(edge)
    if len(starts) and cell_text(starts[0]).strip("()[]").lower() in UNIT_WORDS:
        header = [f"{name} {unit}".strip() for name, unit in zip(header, row_at(0), strict=True)]
        dropped.add(0)
    first_column = table.column(0)
    last = next((i for i in reversed(range(len(starts))) if cell_text(first_column[i])), 0)
    name = cell_text(first_column[last]) if last else ""
    if is_totals(name) and name not in first_column[:last]:
        dropped.add(last)
        notes += (f"{table.place(last)} holds totals, and is left out.",)
    if not dropped:
        return table
    kept = table.take([i for i in range(len(starts)) if i not in dropped])
    return replace(kept, header=header, notes=notes)


def _with_title_noted(table: Table, roles: dict[str, int]) -> Table:
    """Report what stands above the header, unless it looks like labels, which must not be lost."""
    filled = [at for at, row in enumerate(table.above) if any(row)]
    time, action = (
        roles.get("start", roles.get("end", 0)),
        roles.get("action", roles.get("verb", 0)),
    )
    for at in filled:
        row = table.above[at]
        full = sum(map(bool, row)) >= len(roles) and len(row) > max(time, action)
        if full and row[action] and re.fullmatch(r"\d[\d.,:/+ TZ-]*", row[time]):
            raise InputError(
                f"{table.source}, row {at + 1} looks like an action, but stands above the "
                f"header in row {len(table.above) + 1}. Put the header first, or delete the row."
            )
    if not filled:
        return table
    note = (
        f"{listed_rows([(table.source, at + 1) for at in filled], 3)}: above the header, left out."
    )
    return replace(table, notes=(*table.notes, note))


def _filled_down(table: Table, roles: dict[str, int], role: str) -> Table:
    """Fill in an id or a date that is in merged cells, or typed once above its rows."""
    cells = table.column(column := roles[role])
    if "" not in cells and None not in cells:
        return table
    names = table.names(column)
    named = names != ""
    blank = ~named & (table.names(roles.get("action", roles.get("verb", 0))) != "")
    above = np.maximum.accumulate(np.where(named, np.arange(len(names)), -1))
    ids = names[named]
    repeats = (ids[1:] == ids[:-1]).any() if role == "date" else len(set(ids)) < len(ids)
    if not blank.any() or above[blank].min() < 0 or repeats:
        return table
    filled = [cells[at] for at in np.where(blank, above, np.arange(len(names))).tolist()]
    return replace(
        table,
        column=lambda number: filled if number == column else table.column(number),
        notes=(*table.notes, f"{table.source}: a blank {role} is read as the one above."),
    )


def _check_not_rounded(table: Table, roles: dict[str, int]) -> None:
    """A spreadsheet saves a long id or a Unix time as 1.71032E+12, which makes many alike."""
    for column in (roles[role] for role in ("episode", "start", "end") if role in roles):
        for at, cell in enumerate(table.column(column)[:1000]):
            if isinstance(cell, str) and _ROUNDED.fullmatch(cell):
                raise InputError(
                    f"{table.place(at)}: {cell!r} in {table.title(column)} has lost its last "
                    "digits, as in a spreadsheet. Export it again, with that column as text."
                )
