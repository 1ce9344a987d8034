"""Tables of scores as text, Markdown, LaTeX, HTML or CSV. Users' names stay text in each."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nextact.readers.tables.cells import escape_cell
from nextact.utils.text import printable, table_text

NAME_COLUMNS = 2
PROSE_WIDTH, TABLE_WIDTH = 100, 118
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, LaTeX would read these as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {letter: f"\\{letter}" for letter in "&%$#_{}"}


class ScoreTable(NamedTuple):
    """Each column of `header` has a title and a setting, such as ("MoC", "20/10").

    The first `names` columns hold names, not numbers.
    """

    caption: str
    header: list[tuple[str, str]]
    lines: list[list[str]]
    notes: list[str]
    names: int = NAME_COLUMNS


def as_text(title: str, tables: list[ScoreTable], footnotes: list[str]) -> str:
    """Aligned columns that fit a terminal."""
    parts = [wrapped(title)] if title else []
    return "\n\n".join([*parts, *map(text_table, tables), "\n".join(map(wrapped, footnotes))])


def text_table(table: ScoreTable) -> str:
    """One table of `as_text`, with its caption and notes."""
    body = "\n\n".join(_text_blocks(table))
    notes = [wrapped(note, "  ") for note in table.notes]
    return "\n".join([wrapped(table.caption), textwrap.indent(body, "  "), *notes])


def as_markdown(title: str, tables: list[ScoreTable], footnotes: list[str]) -> str:
    """Markdown with pipe tables."""

    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&~$!]|(?<=:)/|(?<=www)\.", r"\\\g<0>", printable(cell))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = [f"## {text(title)}"] if title else []
    for table in tables:
        rule = [":--"] * table.names + ["--:"] * (len(table.header) - table.names)
        header, *body = (line(list(map(text, cells))) for cells in (_titles(table), *table.lines))
        parts += [f"**{text(table.caption)}**", "\n".join([header, line(rule), *body])]
        parts += map(text, table.notes)
    return "\n\n".join([*parts, *map(text, footnotes)])


def as_latex(title: str, tables: list[ScoreTable], footnotes: list[str]) -> str:
    """A booktabs table for each, with its notes in the caption."""

    def text(cell: str) -> str:
        return printable(cell).translate(str.maketrans(LATEX))

    parts = [f"% Needs the booktabs package. {printable(title)}"]
    for table in tables:
        header, *body = (" & ".join(map(text, c)) + r" \\" for c in (_titles(table), *table.lines))
        columns = "l" * table.names + "r" * (len(table.header) - table.names)
        caption = " ".join([f"{table.caption}.", *table.notes, *footnotes])
        parts += [
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{text(caption)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table*}",
        ]
    return "\n".join(parts)


def as_html(title: str, tables: list[ScoreTable], footnotes: list[str]) -> str:
    """A fragment for a notebook or a page."""

    def each(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    parts = [each("h4", [title])]
    for table in tables:
        body = "".join(f"<tr>{each('td', cells)}</tr>" for cells in table.lines)
        parts += [
            each("strong", [table.caption]),
            f"<table><thead><tr>{each('th', _titles(table))}</tr></thead>",
            f"<tbody>{body}</tbody></table>",
            each("p", table.notes),
        ]
    return f"<div>{''.join(parts)}{each('p', footnotes)}</div>"


def as_csv(lines: Iterable[Iterable[object]]) -> str:
    """CSV in which no text is a spreadsheet's formula."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for cells in lines:
        writer.writerow(escape_cell(printable(c)) if isinstance(c, str) else c for c in cells)
    return out.getvalue().rstrip("\n")


def _titles(table: ScoreTable) -> list[str]:
    return [f"{title} {setting}".strip() for title, setting in table.header]


def wrapped(text: str, indent: str = "") -> str:
    """Printable `text` in lines that fit a terminal, each after `indent`."""
    return textwrap.fill(
        printable(text), PROSE_WIDTH, initial_indent=indent, subsequent_indent=indent
    )


def _text_blocks(table: ScoreTable) -> Iterator[str]:
    """The table in as many blocks of columns as it takes to fit the width."""
    names, shown = list(range(table.names)), list[int]()
    for column in range(table.names, len(table.header)):
        lines = _text_block(table, [*names, *shown, column]).splitlines()
        if shown and max(map(len, lines)) > TABLE_WIDTH:
            yield _text_block(table, names + shown)
            shown = []
        shown.append(column)
    yield _text_block(table, names + shown)


def _text_block(table: ScoreTable, columns: list[int]) -> str:
    """The header takes two lines. A title that is repeated over settings is given once."""
    header, previous = [], None
    for title, setting in (table.header[column] for column in columns):
        if setting:
            header.append(("" if title == previous else title, setting))
        else:
            header.append(title.rpartition(" ")[::2])
        previous = title if setting else None
    lines = [list(line) for line in zip(*header, strict=True)]
    lines += [[line[column] for column in columns] for line in table.lines]
    return table_text(None, lines, numeric_from=table.names).lstrip("\n")
