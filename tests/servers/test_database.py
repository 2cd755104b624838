"""SQLite and a real PostgreSQL, which these tests start."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing
from pathlib import Path

import psycopg
import pytest

from ferrule import Client, DefinitionError, MissingExtra, ProtocolError
from ferrule.servers.database import create
from tests.servers.driving import Tools
from tests.servers.sites import closed_port
from tests.support import free_port, need_program

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE "订单" (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers (id), total NUMERIC(8, 2) DEFAULT 0);
CREATE INDEX by_customer ON "订单" (customer);
CREATE VIEW names AS SELECT name FROM customers;
INSERT INTO customers VALUES (1, '天气公司'), (2, 'O''Shop');
INSERT INTO "订单" VALUES (10, 1, 12.5), (11, 2, 3);
"""
ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module")
def cluster():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    pg_ctl = Path(debian[-1] if debian else need_program("pg_ctl"))
    # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text("hunter2")
        if user:
            for path in (folder, f"{folder}/password"):
                shutil.chown(path, user)

        def run(*command):
            subprocess.run(command, user=user, cwd=folder, check=True, stdin=subprocess.DEVNULL)

        initdb = pg_ctl.with_name("initdb")
        run(initdb, "-N", "-U", "admin", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "data")
        options = f"-p {port} -h 127.0.0.1 -F -c unix_socket_directories="
        run(pg_ctl, "start", "-w", "-D", "data", "-l", "log", "-o", options)
        try:
            with psycopg.connect(f"postgresql://admin:hunter2@127.0.0.1:{port}/postgres") as connection:
                connection.execute("CREATE USER owner PASSWORD 'hunter2'; ALTER DATABASE postgres OWNER TO owner")
                connection.execute("ALTER SCHEMA public OWNER TO owner")
            yield f"postgresql://owner:hunter2@127.0.0.1:{port}/postgres"
        finally:
            run(pg_ctl, "stop", "-D", "data", "-m", "immediate")


@pytest.fixture
def postgres(cluster):
    with psycopg.connect(cluster) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public; {SHOP}")
    return cluster


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "shop #1 商店.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP)
    return str(path)


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request):
    return request.getfixturevalue(request.param)


@asynccontextmanager
async def serving(*args):
    async with Client(create(list(args))) as client:
        yield Tools(client)


async def rows(tools, sql, *parameters):
    return (await tools.query_database(sql=sql, parameters=list(parameters)))["rows"]


def mark(shop):
    return "$1" if "://" in shop else "?"


async def test_queries_and_parameters(shop):
    async with serving(shop) as tools:
        assert await tools.read_only_names() == {tool.name for tool in await tools.client.list_tools()}
        sql = f"SELECT id FROM customers WHERE name = {mark(shop)} OR name LIKE '%天气%' ORDER BY id;"
        assert await rows(tools, sql, "O'Shop") == [[1], [2]]
        assert await rows(tools, sql, "' OR 1=1 --") == [[1]]
        assert await rows(tools, "/* c */ WITH x AS (SELECT 7) SELECT * FROM x -- end") == [[7]]
        assert await rows(tools, "EXPLAIN SELECT 1")
        joined = await tools.query_database(sql='SELECT c.id, o.id FROM customers c JOIN "订单" o ON customer = c.id')
        assert joined["columns"] == ["id", "id"] and sorted(joined["rows"]) == [[1, 10], [2, 11]]
        assert "nmae" in await tools.refusal("query_database", sql='SELECT "nmae" FROM customers')
        assert await rows(tools, """SELECT '"a"' AS "b""c" /* "d" */""") == [['"a"']]
        for sql in ("", "SELECT 1\0", f"SELECT {mark(shop)}", "SELEC 1"):
            assert "reference" not in await tools.refusal("query_database", sql=sql)


async def test_the_schema(shop):
    async with serving(shop) as tools:
        listing = (await tools.list_tables()).replace('"', "")
        assert sorted(listing.splitlines()) == ["customers (table)", "names (view)", "订单 (table)"]
        orders = await tools.describe_table(table_name="订单")
        assert all(part in orders for part in ("PRIMARY KEY", "REFERENCES customers", "DEFAULT 0", "by_customer"))
        assert "NOT NULL" in await tools.describe_table(table_name="CUSTOMERS")
        assert "Did you mean customers?" in await tools.refusal("describe_table", table_name="customer")
        schema = (await tools.client.read_resource("database://schema")).text
        assert orders in schema and "CREATE VIEW names" in schema
        assert (await tools.client.read_resource("database://schema/%E8%AE%A2%E5%8D%95")).text == orders
        assert (await tools.client.complete("table", "cu", template="database://schema/{table}")).values == [
            "customers"
        ]
        with pytest.raises(ProtocolError, match="no table"):
            await tools.client.read_resource("database://schema/nothing")


async def test_the_engine_refuses_every_write(shop, tmp_path):
    other = tmp_path / "other.db"
    async with serving(shop) as tools:
        for sql in (
            'WITH x AS (SELECT 1) DELETE FROM "订单"',
            'WITH x AS (DELETE FROM "订单" RETURNING id) SELECT * FROM x',
            '/* c */ UPDATE "订单" SET total = 0',
            'COMMIT; DROP TABLE "订单"',
            'SELECT 1; COMMIT; DROP TABLE "订单"',
            'EXPLAIN SELECT 1; COMMIT; DROP TABLE "订单"',
            'EXPLAIN ANALYZE DELETE FROM "订单"',
            "SELECT set_config('transaction_read_only', 'off', false)",
            "SELECT * INTO copied FROM customers",
            "CREATE TEMP TABLE scratch (a INTEGER)",
            f"ATTACH '{other}' AS other",
            f"VACUUM INTO '{other}'",
            "COPY customers TO STDOUT",
            "PRAGMA query_only = OFF",
            "PRAGMA user_version = 3",
        ):
            await tools.refusal("query_database", sql=sql)
        assert "--write" in await tools.refusal("chart", sql='DELETE FROM "订单"')
        assert await rows(tools, 'SELECT count(*) FROM "订单" WHERE total > 0') == [[2]]
    assert not other.exists()


async def test_execute(shop):
    async with serving(shop, "--write", "--max-rows", "2") as tools:
        done = await tools.execute(
            sql=f"INSERT INTO customers VALUES (3, {mark(shop)}) RETURNING id", parameters=["新"]
        )
        assert (done["rows"], done["notes"]) == ([[3]], ["Done. Rows changed: 1."])
        await asyncio.gather(*(tools.execute(sql='UPDATE "订单" SET total = total + 1') for _ in range(12)))
        assert await rows(tools, 'SELECT CAST(total AS INTEGER) FROM "订单" WHERE id = 11') == [[15]]
        assert (await tools.execute(sql="CREATE TABLE big (i INTEGER)"))["notes"] == ["Done."]
        many = await tools.execute(sql=f"INSERT INTO big SELECT i FROM ({ENDLESS.format('i')} LIMIT 9) t RETURNING i")
        assert many["notes"][0] == "Done. Rows changed: 9." and len(many["rows"]) == 2
        for sql in (
            "INSERT INTO customers VALUES (4, 'a'), (1, 'again')",
            "DELETE FROM customers",
            "DELETE FROM big; DELETE FROM big",
            """DELETE FROM big WHERE "typo" <> 'a'""",
            "DELETE FROM big\0 WHERE i = 1",
        ):
            await tools.refusal("execute", sql=sql)
        await tools.refusal("query_database", sql="DELETE FROM big")
    async with serving(shop) as tools:
        assert await rows(tools, "SELECT count(*), (SELECT count(*) FROM big) FROM customers") == [[3, 9]]


async def test_limits(shop):
    async with serving(shop, "--max-rows", "50", "--timeout", "1") as tools:
        assert "--timeout" in await tools.refusal("query_database", sql=ENDLESS.format("count(*)"))
        capped = await tools.query_database(sql=ENDLESS.format("i"))
        assert len(capped["rows"]) == 50 and "--max-rows" in capped["notes"][0]
        wide = await tools.query_database(sql=ENDLESS.format(f"'{'x' * 9000}'"))
        assert len(wide["rows"]) == 11 and wide["rows"][0][0].endswith("[9,000 characters in all]")
        assert "substr" in wide["notes"][0] and "OFFSET 11" in wide["notes"][1]
        assert not (await tools.query_database(sql=f"{ENDLESS.format('i')} LIMIT 50"))["notes"]


async def test_sqlite_values_and_features(sqlite):
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.executescript("CREATE VIRTUAL TABLE words USING fts5(text); INSERT INTO words VALUES ('found')")
    async with serving(sqlite) as tools:
        assert await rows(tools, "SELECT x'00ff', 9007199254740993, 0.1, 9e999, NULL, CAST(x'ff' AS TEXT)") == [
            ["\\x00ff", "9007199254740993", 0.1, "Infinity", None, "\\xff"]
        ]
        assert await rows(tools, "SELECT * FROM words('found')") == [["found"]]
        assert await rows(tools, "SELECT value FROM json_each('[4]')") == [[4]]
        assert len(await rows(tools, "PRAGMA table_info(customers)")) == 2
        assert "64-bit" in await tools.refusal("query_database", sql="SELECT ?", parameters=[2**63])


async def test_postgres_values(postgres):
    values = {
        r"'\x00ff'::bytea": "\\x00ff",
        "12345678901234567890.10": "12345678901234567890.10",
        "9007199254740993": "9007199254740993",
        "'NaN'::float": "NaN",
        "'2026-01-02'::date": "2026-01-02",
        "'infinity'::timestamp": "infinity",
        "'1 month'::interval": "1 mon",
        "ARRAY[1.50, NULL]": ["1.50", None],
        """'{"a": [1]}'::jsonb""": {"a": [1]},
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "int4range(1, 3)": "[1,3)",
        "true": True,
    }
    async with serving(postgres) as tools:
        assert await rows(tools, f"SELECT {', '.join(values)}") == [list(values.values())]
        assert await rows(tools, "SELECT $1 < DATE '2026-01-02'", "2026-01-01") == [[True]]


async def test_postgres_schemas_comments_and_enums(postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute(
            "CREATE SCHEMA other; CREATE TYPE other.state AS ENUM ('new', 'paid');"
            "CREATE TABLE other.customers (state other.state); COMMENT ON COLUMN other.customers.state IS '状态'"
        )
    async with serving(postgres) as tools:
        assert "state other.state /* 'new', 'paid' */ /* 状态 */" in await tools.describe_table(
            table_name="other.customers"
        )
        assert "name text" in await tools.describe_table(table_name="public.customers")


async def test_postgres_connections_are_reused_reset_and_replaced(postgres):
    async with serving(postgres, "--connections", "1") as tools:
        [[pid, *_]] = await rows(
            tools, "SELECT pg_backend_pid(), pg_advisory_lock(1), set_config('search_path', 'nowhere', false)"
        )
        sql = "SELECT pg_backend_pid(), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory') FROM names LIMIT 1"
        assert await asyncio.gather(*(rows(tools, sql) for _ in range(5))) == [[[pid, 0]]] * 5
        with psycopg.connect(postgres) as connection:
            connection.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])
        assert (await rows(tools, sql))[0][0] != pid


@pytest.mark.parametrize(
    ("grant", "named"),
    [
        ("ALTER ROLE mighty SUPERUSER", "is a superuser"),
        ("ALTER ROLE mighty NOINHERIT; GRANT admin TO mighty", "admin is a superuser"),
        ("GRANT pg_signal_backend TO mighty", "pg_signal_backend"),
        ("GRANT EXECUTE ON FUNCTION pg_read_file(text) TO mighty", "pg_read_file"),
    ],
)
async def test_a_role_that_reaches_beyond_the_tables_must_be_allowed(cluster, grant, named):
    url = cluster.replace("owner", "mighty")
    with psycopg.connect(cluster.replace("owner", "admin"), autocommit=True) as admin:
        admin.execute(f"CREATE USER mighty PASSWORD 'hunter2'; {grant}")
        try:
            async with serving(url) as tools:
                message = await tools.refusal("query_database", sql="SELECT pg_read_file('PG_VERSION')")
                assert named in message and "--allow-privileged-role" in message
            async with serving(url, "--allow-privileged-role") as tools:
                assert await rows(tools, "SELECT 1") == [[1]]
        finally:
            admin.execute("DROP OWNED BY mighty; DROP ROLE mighty")


async def test_postgres_errors_name_the_cause_and_not_the_password(cluster, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", cluster.replace("hunter2", "hunter3"))
    async with serving() as tools:
        message = await tools.refusal("list_tables")
        assert "authentication failed" in message and "hunter" not in message
    with closed_port() as port:
        async with serving(f"postgresql://me:hunter2@127.0.0.1:{port}/db") as tools:
            assert "can't be reached" in await tools.refusal("list_tables")


@pytest.mark.parametrize(
    "url",
    ["postgresql://me:a@hunter2@db/x", "postgres://me:hunter2/b@db/x", "postgres://me:hunter2%@db", "mysql://hunter2"],
)
def test_a_malformed_url_is_not_quoted(url):
    with pytest.raises(DefinitionError, match="URL") as raised:
        create([url])
    assert "hunter2" not in str(raised.value)


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(DefinitionError, match=r"(?s)no file.*Usage: ferrule run"):
        create([str(tmp_path / "typo.db"), "--write"])
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(DefinitionError, match="not a database"):
        create([str(tmp_path / "notes.txt")])


async def test_missing_libraries_name_their_extras(sqlite, monkeypatch):
    for module in ("postgres", "chart"):
        monkeypatch.setitem(sys.modules, f"ferrule.servers.database.{module}", None)
    with pytest.raises(MissingExtra, match="`servers`"):
        create(["postgresql:///shop"])
    async with serving(sqlite) as tools:
        assert "`charts` extra" in await tools.refusal("chart", sql="SELECT 1, 2")


async def test_a_chart_of_a_table(shop):
    async with serving(shop) as tools:
        sql = 'SELECT name, total FROM customers c JOIN "订单" ON customer = c.id'
        image, caption = (await tools.client.call_tool("chart", {"sql": sql, "title": "销售额"})).content
    assert image.mime_type == "image/png"
    assert caption.text.startswith("Bar chart of total by name, from 2 rows.")
