"""The bundled `files` and `memory` servers, against npm's server-filesystem and server-memory."""

import itertools
import json
import subprocess
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean, median

from bench.driver import Wire, expect, repeat, running, settled_memory
from bench.race import Row, Target
from scripts import peers

FERRULE = str(Path(sysconfig.get_path("scripts"), "ferrule"))
FILES = 50_000
ENTITIES = 100_000
CITIES = 5_000


def npm(package):
    script = peers.NPM_FOLDER / "node_modules/@modelcontextprotocol" / package / "dist/index.js"
    return [peers.find_program("node"), str(script)]


def files_command(server, folder):
    return [FERRULE, "run", "files", folder] if server == "ferrule" else [*npm("server-filesystem"), folder]


@contextmanager
def session(argv):
    # The npm servers announce themselves on stderr at each launch.
    with running(argv, stderr=subprocess.DEVNULL) as process:
        wire = Wire(process)
        wire.open_session()
        yield process, wire


def call(wire, name, **arguments):
    seconds, [result] = wire.time("tools/call", [{"name": name, "arguments": arguments}])
    return seconds, result


@contextmanager
def launch(server):
    def measure():
        started = time.perf_counter()
        with session(files_command(server, folder)) as (_, wire):
            tools = wire.ask("tools/list", {})["tools"]
            seconds = time.perf_counter() - started
        expect({"read_file", "edit_file", "search_files"} - {tool["name"] for tool in tools}, set())
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        yield lambda: median(repeat(measure))


@contextmanager
def resident(server):
    def measure():
        with session(files_command(server, folder)) as (process, wire):
            wire.ask("tools/list", {})
            _, result = call(wire, "read_file", path=str(path))
            expect(result["content"][0]["text"], "hello")
            return settled_memory(process)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hello.txt")
        path.write_text("hello")
        yield measure


@contextmanager
def search_by_name(server):
    """500 folders of 100 files, two levels down. One file in a thousand matches."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"part{n % 20}", f"box{n % 500}", f"file{n}.txt") for n in range(FILES)]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        wanted = sorted(path.name for path in paths[777::1000])

        with session(files_command(server, folder)) as (_, wire):

            def measure():
                seconds, result = call(wire, "search_files", path=folder, pattern="**/*777.txt")
                expect(sorted(Path(line).name for line in result["content"][0]["text"].split("\n")), wanted)
                return seconds

            yield lambda: fmean(repeat(measure))


def person(number):
    observations = [f"Lives in city{number % CITIES:04}", f"Joined the team in {1990 + number % 35}"]
    return {"name": f"Person {number}", "entityType": "person", "observations": observations}


@contextmanager
def remembering(server):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "memory.jsonl")
        source.write_text("\n".join(json.dumps({"type": "entity", **person(n)}) for n in range(ENTITIES)))
        ours = [FERRULE, "run", "memory", str(Path(folder, "memory.db")), "--import", str(source)]
        theirs = ["env", f"MEMORY_FILE_PATH={source}", *npm("server-memory")]
        with session(ours if server == "ferrule" else theirs) as (_, wire):
            yield wire


@contextmanager
def search_entities(server):
    """Each search is for another city, where 20 people live."""
    cities = itertools.cycle(range(CITIES))

    def measure():
        city = next(cities)
        seconds, result = call(wire, "search_nodes", query=f"city{city:04}")
        expect(result["structuredContent"]["entities"], list(map(person, range(city, ENTITIES, CITIES))))
        return seconds

    with remembering(server) as wire:
        yield lambda: fmean(repeat(measure))


@contextmanager
def add_entity(server):
    numbers = itertools.count(ENTITIES)

    def measure():
        entities = [person(next(numbers))]
        seconds, result = call(wire, "create_entities", entities=entities)
        expect(result["structuredContent"]["entities"], entities)
        return seconds

    with remembering(server) as wire:
        yield lambda: fmean(repeat(measure))


def row(key, title, unit, entrant, ratio):
    entrants = {server: partial(entrant, server) for server in ("ferrule", "npm")}
    return Row(key, title, unit, entrants, [Target("npm", ("npm",), ratio)])


ROWS = [
    row("files-launch", "`files`: launch to tools listed", "ms", launch, 2),
    row("files-memory", "`files`: resident memory after one call", "MB", resident, 2),
    row("files-search", "`files`: search 50,000 files by name", "ms", search_by_name, 20),
    row("memory-search", "`memory`: search 100,000 entities", "ms", search_entities, 20),
    row("memory-add", "`memory`: add one entity to 100,000", "ms", add_entity, 20),
]
