"""From what the command line names to an engine."""

import os
from collections.abc import Sequence
from pathlib import Path

from ferrule import DefinitionError, MissingExtra, ToolError
from ferrule.servers.database.engine import Engine
from ferrule.servers.database.grids import Reading
from ferrule.servers.database.sheets import Sheets, sheet_files
from ferrule.servers.database.sqlite import Sqlite


def open_engine(
    sources: Sequence[str],
    reading: Reading,
    *,
    write: bool,
    timeout: int,
    connections: int,
    allow_privileged_role: bool,
) -> Engine:
    sources = sources or [os.environ.get("DATABASE_URL", "")]
    if not all(sources):
        raise DefinitionError("Name a SQLite file, a postgresql:// URL, or CSV or XLSX files or their folder.")
    if len(sources) == 1 and sources[0].startswith(("postgresql://", "postgres://")):
        return _postgres(sources[0], timeout, connections, allow_privileged_role)
    if any("://" in source or "password=" in source for source in sources):
        raise DefinitionError("A URL must start with postgresql:// and stand alone. For SQLite, give the file's path.")
    paths = [Path(source).expanduser().absolute() for source in sources]
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise DefinitionError(f"There is no file {path}. Nothing was created.")
    if all(map(sheet_files, paths)):
        if write:
            raise DefinitionError("CSV files and workbooks are read-only: leave out --write.")
        return Sheets(paths, reading, timeout)
    if len(paths) > 1 or paths[0].is_dir():
        other = next(path for path in paths if not sheet_files(path))
        raise DefinitionError(f"{other} is no CSV file or workbook, nor a folder of them. Name a SQLite file alone.")
    engine = Sqlite(f"{paths[0].as_uri()}?cache=private", timeout)
    try:
        engine.run("PRAGMA schema_version", (), 1)
    except ToolError as error:
        raise DefinitionError(f"{paths[0]} isn't named .csv, .tsv or .xlsx, and SQLite says: {error}") from None
    return engine


def _postgres(url: str, timeout: int, connections: int, allow_privileged_role: bool) -> Engine:
    try:
        from ferrule.servers.database.postgres import Postgres
    except ImportError:
        raise MissingExtra("PostgreSQL", "servers") from None
    return Postgres(url, timeout, connections, allow_privileged_role)
