"""A result as text, Markdown, LaTeX, HTML or CSV. Users' names stay text in each."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Iterator

from nextact.evaluation.measures import measure
from nextact.evaluation.result import Result
from nextact.evaluation.tables import NAME_COLUMNS, Table, footnotes, tables_of
from nextact.readers.tables.cells import escape_cell
from nextact.utils.text import printable, table_text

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
CSV_HEADER = (
    "task,form,model,inputs,measure,value,unit,low,high,queries,source,apart,version,seed,data"
)


def as_text(result: Result) -> str:
    parts = [_wrapped(result.title)] if result.title else []
    for table in tables_of(result, brief=True):
        body = "\n\n".join(_text_blocks(table))
        notes = [_wrapped(note, "  ") for note in table.notes]
        parts.append("\n".join([_wrapped(table.caption), textwrap.indent(body, "  "), *notes]))
    return "\n\n".join([*parts, "\n".join(map(_wrapped, footnotes(result)))])


def as_markdown(result: Result) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&~$!]|(?<=:)/|(?<=www)\.", r"\\\g<0>", printable(cell))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = [f"## {text(result.title)}"] if result.title else []
    for table in tables_of(result):
        rule = [":--"] * NAME_COLUMNS + ["--:"] * (len(table.header) - NAME_COLUMNS)
        header, *body = (line(list(map(text, cells))) for cells in (_titles(table), *table.lines))
        parts += [f"**{text(table.caption)}**", "\n".join([header, line(rule), *body])]
        parts += map(text, table.notes)
    return "\n\n".join([*parts, *map(text, footnotes(result))])


def as_latex(result: Result) -> str:
    def text(cell: str) -> str:
        return printable(cell).translate(str.maketrans(LATEX))

    parts = [f"% Needs the booktabs package. {printable(result.title)}"]
    for table in tables_of(result):
        header, *body = (" & ".join(map(text, c)) + r" \\" for c in (_titles(table), *table.lines))
        columns = "l" * NAME_COLUMNS + "r" * (len(table.header) - NAME_COLUMNS)
        caption = " ".join([f"{table.caption}.", *table.notes, *footnotes(result)])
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


def as_html(result: Result) -> str:
    def each(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    parts = [each("h4", [result.title])]
    for table in tables_of(result):
        body = "".join(f"<tr>{each('td', cells)}</tr>" for cells in table.lines)
        parts += [
            each("strong", [table.caption]),
            f"<table><thead><tr>{each('th', _titles(table))}</tr></thead>",
            f"<tbody>{body}</tbody></table>",
            each("p", table.notes),
        ]
    return f"<div>{''.join(parts)}{each('p', footnotes(result))}</div>"


def as_csv(result: Result) -> str:
    """One score a line, with every score that was computed. A headline has its interval."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(CSV_HEADER.split(","))
    for line in _csv_lines(result):
        cells = (*line, result.version, result.seed, result.fingerprint)
        writer.writerow(escape_cell(printable(c)) if isinstance(c, str) else c for c in cells)
    return out.getvalue().rstrip("\n")


def _csv_lines(result: Result) -> Iterator[tuple[object, ...]]:
    for row in result.rows:
        about = row.task, row.protocol.form, row.model, row.inputs
        for name, value in row.scores.items():
            bounds = (row.interval() if name == row.measure else None) or ("", "")
            yield *about, name, value, measure(name).unit, *bounds, row.queries, "", ""
    first = result.rows[0]
    for reference in result.references:
        about = first.task, first.protocol.form, reference.method, reference.inputs
        standing = reference.source or "published", result.why_apart(reference)
        for name, value in reference.scores.items():
            yield *about, name, value, measure(name).unit, "", "", "", *standing


def _titles(table: Table) -> list[str]:
    return [f"{title} {setting}".strip() for title, setting in table.header]


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), PROSE_WIDTH, initial_indent=indent, subsequent_indent=indent
    )


def _text_blocks(table: Table) -> Iterator[str]:
    """The table in as many blocks of columns as it takes to fit the width."""
    names, shown = list(range(NAME_COLUMNS)), list[int]()
    for column in range(NAME_COLUMNS, len(table.header)):
        lines = _text_block(table, [*names, *shown, column]).splitlines()
        if shown and max(map(len, lines)) > TABLE_WIDTH:
            yield _text_block(table, names + shown)
            shown = []
        shown.append(column)
    yield _text_block(table, names + shown)


def _text_block(table: Table, columns: list[int]) -> str:
    """The header takes two lines. A title that is repeated over settings is given once."""
    header, previous = [], None
    for title, setting in (table.header[column] for column in columns):
        if setting:
            header.append(("" if title == previous else title, setting))
        else:
            header.append(title.rpartition(" ")[::2])
        previous = title if setting else None
    top, bottom = map(list, zip(*header, strict=True))
    body = [[line[column] for column in columns] for line in table.lines]
    lines: list[list[object]] = [[*line] for line in (top, bottom, *body)]
    return table_text(None, lines, numeric_from=NAME_COLUMNS).lstrip("\n")


WRITERS: dict[str, Callable[[Result], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "html": as_html,
    "csv": as_csv,
}
