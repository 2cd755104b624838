"""SQL over SQLite, PostgreSQL, CSV files and workbooks. Read-only unless --write is given."""

import asyncio
import difflib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal

import click

from ferrule import DefinitionError, Image, MissingExtra, ResourceNotFound, Server, ToolError
from ferrule.servers.arguments import encoding, positive, server_command
from ferrule.servers.database.columns import DATE_ORDERS
from ferrule.servers.database.engine import Engine, Parameter, Rows, Table
from ferrule.servers.database.grids import Reading
from ferrule.servers.database.sources import open_engine
from ferrule.servers.database.values import bounded
from ferrule.servers.paging import MAX_CHARACTERS, page, page_of_lines

MAX_CHART_ROWS = 5_000
_DECIMALS = {"point": ".", "comma": ","}


def _separator(text: str) -> str:
    if text in ("tab", "\\t"):
        return "\t"
    if len(text) != 1 or text in '"\r\n':
        raise ValueError("give one character, or `tab`")
    return text


@server_command("database")
@click.argument("sources", nargs=-1, metavar="[PATH_OR_URL]...")
@click.option("--write", is_flag=True, help="Also offer `execute`, which changes the database.")
@positive("--max-rows", default=200, help="The most rows in an answer.")
@positive("--timeout", default=20, metavar="SECONDS", help="How long a statement may run.")
@positive("--connections", default=4, help="The most connections to PostgreSQL.")
@click.option("--allow-privileged-role", is_flag=True, help="Accept a PostgreSQL role such as a superuser.")
# The rest arrive under the names that `Reading` gives them.
@click.option("--encoding", type=encoding, default="utf-8", metavar="NAME", help="Of CSV files, such as gb18030.")
@click.option("--separator", type=_separator, metavar="CHARACTER", help="Of CSV files; `tab` for a tab.")
@click.option("--header-row", type=int, metavar="N", help="A sheet's row of column names; 0 if there is none.")
@click.option("--date-order", type=click.Choice(DATE_ORDERS), help="How to read 01/02/03 in a sheet.")
@click.option("--decimal", type=click.Choice(_DECIMALS), help="How to read 1.234 and 1,234 in a sheet.")
@click.option("--text", "text_columns", multiple=True, metavar="COLUMN", help="Keep this column of a sheet as typed.")
@positive("--max-bytes", default=Reading.max_bytes, help="The largest CSV file or workbook.")
def create(
    sources: Sequence[str],
    write: bool,
    max_rows: int,
    timeout: int,
    connections: int,
    allow_privileged_role: bool,
    decimal: str | None,
    **reading: Any,
) -> Server:
    """Query SQLite, PostgreSQL, or CSV files and workbooks, with SQL. The default source is $DATABASE_URL."""
    try:
        engine = open_engine(
            sources,
            Reading(decimal=decimal and _DECIMALS[decimal], **reading),
            write=write,
            timeout=timeout,
            connections=connections,
            allow_privileged_role=allow_privileged_role,
        )
    except DefinitionError as error:
        raise click.UsageError(str(error)) from None

    @asynccontextmanager
    async def lifespan(app: Server) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await asyncio.to_thread(engine.close)

    app = Server("database", instructions=f"The SQL is {engine.dialect}.", lifespan=lifespan)
    _add_schema(app, engine)
    _add_queries(app, engine, max_rows)
    if write:
        _add_execute(app, engine, max_rows)
    return app


def _add_schema(app: Server, engine: Engine) -> None:
    @app.tool(read_only=True, open_world=False)
    def list_tables(offset: int = 0) -> str:
        """List the tables and views. Start here, then use `describe_table` before writing a query.

        Args:
            offset: How many tables to skip, when an answer was cut.
        """
        lines = ["\n  ".join([f"{table.name} ({table.kind})", *table.notes]) for table in engine.tables()]
        return page_of_lines(lines, offset, 500, "tables") or "There are no tables."

    @app.tool(read_only=True, open_world=False)
    def describe_table(table_name: str, offset: int = 0) -> str:
        """Show a table's columns, types, keys and indexes.

        Args:
            table_name: As `list_tables` gives it.
            offset: The character to go on from, when an answer was cut.
        """
        return page(_find(engine.tables(), table_name).describe(), offset)

    @app.resource("database://schema", mime_type="text/plain")
    def schema() -> str:
        """The definition of every table and view."""
        text = "\n\n".join(table.describe() for table in engine.tables()) or "-- There are no tables."
        if len(text) <= MAX_CHARACTERS:
            return text
        return f"{text[:MAX_CHARACTERS]}\n-- Cut here. `list_tables` and `describe_table` give the rest."

    def names(prefix: str) -> list[str]:
        return [table.name for table in engine.tables() if table.name.startswith(prefix)]

    @app.resource("database://schema/{table}", mime_type="text/plain", complete={"table": names})
    def table_schema(table: str) -> str:
        """The definition of one table or view."""
        tables = engine.tables()
        try:
            return _find(tables, table).describe()
        except ToolError as error:
            raise ResourceNotFound(f"database://schema/{table}", str(error)) from None


def _find(tables: list[Table], name: str) -> Table:
    def loose(text: str) -> str:
        return text.replace('"', "").lower().removeprefix("public.")

    matches = [table for table in tables if table.name == name]
    if matches := matches or [table for table in tables if loose(table.name) == loose(name)]:
        return matches[0]
    close = difflib.get_close_matches(name[:200], [table.name for table in tables])
    hint = f"Did you mean {' or '.join(close)}?" if close else "`list_tables` names them all."
    raise ToolError(f"There is no table {name!r:.200}. {hint}")


def _add_queries(app: Server, engine: Engine, max_rows: int) -> None:
    @app.tool(
        read_only=True,
        open_world=False,
        description=f"Run one read-only query and get up to {max_rows} rows, so count and sum in SQL. "
        f"Heed the `notes` in the answer. The SQL is {engine.dialect}.",
    )
    def query_database(sql: str, parameters: list[Parameter] | None = None) -> Rows:
        """Run one read-only query.

        Args:
            sql: One statement, such as SELECT, WITH or EXPLAIN.
            parameters: The values for its placeholders. Pass users' text here, not inside the SQL.
        """
        result = engine.run(sql, parameters or (), max_rows + 1)
        if not result.columns:
            raise ToolError("That isn't a query: it selects nothing.")
        return bounded(result, max_rows)

    @app.tool(read_only=True, open_world=False)
    def chart(
        sql: str,
        kind: Literal["bar", "line", "area", "scatter", "pie"] = "bar",
        title: str = "",
        parameters: list[Parameter] | None = None,
    ) -> list[Image | str]:
        """Draw a query's result as a picture. Use it to show a comparison, a trend or shares.

        Args:
            sql: Selects a label, date or x value, then one number per series; or a label, a series' name and a number.
                Column names become the axes' titles, and labels keep the rows' order.
            kind: The kind of chart.
            title: Shown above it.
            parameters: The values for the query's placeholders.
        """
        try:
            from ferrule.servers.database.chart import draw
        except ImportError:
            raise ToolError(str(MissingExtra("A chart", "charts"))) from None
        result = engine.run(sql, parameters or (), MAX_CHART_ROWS + 1)
        if len(result.rows) > MAX_CHART_ROWS:
            raise ToolError(f"A chart shows at most {MAX_CHART_ROWS:,} rows. Aggregate with GROUP BY, or filter.")
        return draw(result, kind, title)


def _add_execute(app: Server, engine: Engine, max_rows: int) -> None:
    @app.tool(destructive=True, open_world=False)
    def execute(sql: str, parameters: list[Parameter] | None = None) -> Rows:
        """Change the database with one statement, which is committed at once, or not at all if it fails.

        Args:
            sql: Such as INSERT, UPDATE, DELETE or CREATE TABLE. RETURNING gives rows back.
            parameters: The values for its placeholders. Pass users' text here, not inside the SQL.
        """
        return bounded(engine.run(sql, parameters or (), max_rows + 1, write=True), max_rows)
