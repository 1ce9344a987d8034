"""Telling the formats of label files apart."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nextact.errors import InputError, unknown
from nextact.readers.columns import roles
from nextact.readers.columns.to_log import read_table
from nextact.readers.frames import frame_log
from nextact.readers.log import Log
from nextact.readers.settings import ReadSettings
from nextact.readers.tables import loaders
from nextact.readers.tables.loaders import Score, Table
from nextact.readers.text_files import parse_json, read_text
from nextact.readers.tools import audacity, boris, elan, label_studio, subtitles, via

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SEVERAL_OBJECTS = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S")
_JSON_LINES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, ".parquet", *_JSON_LINES)
SUFFIXES = (*TABLE_SUFFIXES, ".eaf", ".boris", ".json", ".vtt", ".srt")


def read_file(path: Path, settings: ReadSettings) -> list[Log]:
    suffix, source = path.suffix.lower(), str(path)
    score = partial(roles.likeness, chosen=settings.columns)
    if suffix == ".eaf":
        return [elan.read_eaf(path)]
    if suffix == ".parquet":
        return [_table_log(loaders.parquet_table(path), settings)]
    if suffix in _WORKBOOKS:
        sheets = _chosen_sheets(path, tables_in(path, settings, score), settings)
        return [_table_log(table, settings) for table in sheets]
    text = read_text(path, settings.encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a header and one row for each action.")
    if text.startswith(("<?xml", "<annotations>")):
        raise InputError(
            f"{path} is XML, of which only ELAN's .eaf files can be read. "
            "Export a table with the columns episode, start, end and action."
        )
    if suffix in (".json", ".boris", *_JSON_LINES):
        return [_json_log(text, source, settings)]
    if suffix in (".vtt", ".srt") or text.startswith("WEBVTT"):
        return [subtitles.read_cues(text, source)]
    if via.is_export(text):
        return [via.read_export(text, source)]
    for tool in (elan, boris, audacity):
        if not settings.columns and (log := tool.read_headerless(text, source, settings)):
            return [log]
    if (
        suffix in (".txt", "")
        and not settings.columns
        and (log := frame_log(text, source, settings))
    ):
        return [log]
    return [_table_log(loaders.text_table(text, source, score), settings)]


def tables_in(path: Path, settings: ReadSettings, score: Score) -> list[Table]:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        from nextact.readers.tables.workbooks import sheet_tables

        return sheet_tables(path, score)
    if suffix == ".parquet":
        return [loaders.parquet_table(path)]
    text = read_text(path, settings.encoding)
    if suffix in _JSON_LINES:
        return [loaders.json_lines_table(text, str(path))]
    return [loaders.text_table(text, str(path), score)]


def _chosen_sheets(path: Path, tables: list[Table], settings: ReadSettings) -> list[Table]:
    """Where several sheets hold labels, each lends its name to rows that have no episode."""
    logs = [table for table in tables if roles.names_a_log(table.header, settings.columns)]
    if settings.sheet is None:
        chosen = logs or tables[:1]
        if others := [repr(table.sheet) for table in tables if table not in chosen]:
            chosen[0].notes.append(f"{path}: no labels were found in {', '.join(others)}.")
    elif not (chosen := [table for table in tables if table.sheet == settings.sheet]):
        known = [str(table.sheet) for table in tables]
        raise InputError(f"{path}: {unknown('sheet', settings.sheet, known)}")
    if len(logs) > 1:
        return chosen
    return [replace(table, source=str(path), sheet=None) for table in chosen]


def _table_log(table: Table, settings: ReadSettings) -> Log:
    if elan.has_tier_columns(table, settings):
        table = elan.one_row_an_annotation(table)
    return (boris.read_export if boris.is_export(table) else read_table)(table, settings)


def _json_log(text: str, source: str, settings: ReadSettings) -> Log:
    if _SEVERAL_OBJECTS.match(text):
        return read_table(loaders.json_lines_table(text, source), settings)
    document: Any = parse_json(text, source)
    if boris.is_project(document):
        return boris.read_project(document, source)
    if via.is_project(document):
        return via.read_project(document, source)
    if label_studio.is_export(document):
        return label_studio.read_export(document, source, settings)
    if isinstance(document, list) or source.lower().endswith(_JSON_LINES):
        records = document if isinstance(document, list) else [document]
        rows = np.arange(1, len(records) + 1)
        return read_table(loaders.records_table(records, source, rows), settings)
    raise InputError(
        f"{source} is not from Label Studio, VIA 3 or BORIS. Give a list with one object for each "
        "action, with the keys episode, start, end and action."
    )
