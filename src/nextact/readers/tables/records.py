"""Sources whose columns come with their names: Parquet, data frames and JSON objects."""

import io
import json
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from nextact import limits
from nextact.errors import InputError, needs_extra
from nextact.readers.tables.cells import Cells
from nextact.readers.tables.table import COLUMNS, UNPACKED_BYTES, Fault, Table
from nextact.readers.text_files import InputFile
from nextact.utils.arrays import Ints


def read_parquet(file: InputFile) -> list[Table]:
    """A Parquet file, whose size is checked before it is unpacked."""
    path = file.source
    with needs_extra("formats", "Reading Parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        with file.open() as content, pyarrow.parquet.ParquetFile(content) as parquet:
            limits.ROWS.check(parquet.metadata.num_rows, path)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), path)
            table = parquet.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not readable as Parquet: {error} Save it again.") from None
    column = cache(lambda number: table.column(number).to_pylist())
    return [Table(path, table.column_names, column, 1 + np.arange(table.num_rows))]


def data_frame_table(frame: Any) -> Table:
    """A pandas or polars frame. Rows count from 0, as they do there."""
    limits.ROWS.check(len(frame), "The data frame")
    if hasattr(frame, "iloc") and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    @cache
    def column(number: int) -> Cells:
        if not hasattr(frame, "iloc"):
            return list(frame.to_series(number).to_list())
        series = frame.iloc[:, number]
        return list(series.astype(object).where(series.notna(), None).to_list())

    return Table("The data frame", list(map(str, frame.columns)), column, np.arange(len(frame)))


def read_json(file: InputFile) -> list[Table]:
    """A list of objects, or a JSON Lines file with only one."""
    if file.is_json_lines:
        return []
    if not (isinstance(file.json, list) or file.suffix in (".jsonl", ".ndjson")):
        raise InputError(
            f"{file.source} is not from Label Studio, VIA 3 or BORIS. Give a list with one object "
            "for each action, with the keys episode, start, end and action."
        )
    records = file.json if isinstance(file.json, list) else [file.json]
    return [_records_table(records, file.source, 1 + np.arange(len(records)))]


def read_json_lines(file: InputFile) -> list[Table]:
    """An object on each line."""
    limits.ROWS.check(file.text.count("\n"), file.source)
    numbered = enumerate(io.StringIO(file.text, newline=""), start=1)
    lines = {row: line for row, line in numbered if not line.isspace()}
    records = [_record(line) for line in lines.values()]
    return [_records_table(records, file.source, np.array(list(lines), dtype=int))]


def _record(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _records_table(records: Sequence[Any], source: str, rows: Ints) -> Table:
    if not records:
        raise InputError(f"{source} is empty. Give one object for each action.")
    fault = Fault(" is not a valid JSON object", "Give one for each action.")
    faults = {
        int(r): fault for r, of in zip(rows, records, strict=True) if not isinstance(of, dict)
    }
    records = [record if isinstance(record, dict) else {} for record in records]
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    COLUMNS.check(len(keys), source)

    @cache
    def column(number: int) -> Cells:
        # JSON has null for a blank, so a NaN is a fault and must not pass for one.
        cells = (record.get(keys[number]) for record in records)
        return ["" if cell is None else "NaN" if cell != cell else cell for cell in cells]

    table = Table(source, keys, column, rows, faults=faults)
    return table if keys else table.checked()
