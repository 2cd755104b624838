"""`ferrule run memory FILE`: a knowledge graph, with the tools of npm's `@modelcontextprotocol/server-memory`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import click
from msgspec import Meta, Struct

from ferrule import Server, ToolError, __version__
from ferrule.servers.arguments import server_command
from ferrule.servers.indexed_file import IndexedFile
from ferrule.servers.memory.graph import FORMAT, Entity, Graph, Relation
from ferrule.servers.memory.importing import import_file
from ferrule.servers.memory.replies import Subgraph, bounded
from ferrule.servers.roots import explaining_os_errors

GRAPH_URI = "memory://knowledge-graph"

Offset = Annotated[int, Meta(ge=0, le=10**12, description="Where to go on from, as the last reply's note says.")]


class NewObservations(Struct, rename="camel"):
    entity_name: str
    contents: list[str]


class OldObservations(Struct, rename="camel"):
    entity_name: str
    observations: list[str]


class CreatedEntities(Struct, omit_defaults=True):
    entities: list[Entity]
    note: str = ""


class CreatedRelations(Struct):
    relations: list[Relation]


class Addition(Struct, rename="camel"):
    entity_name: str
    added_observations: list[str]


class Additions(Struct):
    results: list[Addition]


class Deletion(Struct):
    success: bool
    message: str


def _path(argument: str) -> Path:
    return Path(argument).expanduser().absolute()


@server_command("memory")
@click.argument("path", type=_path, metavar="FILE")
@click.option("--import", "source", type=_path, metavar="JSONL", help="Merge in a file of npm's server-memory, once.")
def create(path: Path, source: Path | None) -> Server:
    """Remember entities, facts about them and their relations in a SQLite FILE, which is created if need be."""
    if source and not source.is_file():
        raise click.UsageError(f"{source} is not a file")

    file = IndexedFile(path, FORMAT)
    try:
        with explaining_os_errors(), closing(file), file.transaction(write=bool(source)) as tables:
            if source:
                import_file(Graph(tables), source)
    except ToolError as error:
        raise click.UsageError(str(error)) from None

    instructions = "Memory that lasts between conversations. Search it before you answer, and record what will matter."
    app = Server("memory", version=__version__, instructions=instructions, lifespan=file.lifespan)
    _add_reading_tools(app, file)
    _add_writing_tools(app, file)
    return app


def _add_reading_tools(app: Server, file: IndexedFile) -> None:
    @app.tool(read_only=True, open_world=False)
    def read_graph(offset: Offset = 0) -> Subgraph:
        """Read everything that is remembered, in parts if there is much. To look something up, use search_nodes."""
        with file.transaction() as tables:
            graph = Graph(tables)
            return bounded(graph.entities(), graph.relations(), offset)

    @app.tool(read_only=True, open_world=False)
    def search_nodes(query: str, limit: Annotated[int, Meta(ge=1, le=10_000)] = 50, offset: Offset = 0) -> Subgraph:
        """Find entities by the words in their names, types and observations, best first, with their relations.

        Args:
            query: One or more words, in any language. There is no query syntax.
            limit: The most entities to find.
        """
        if not query.strip():
            return read_graph(offset)
        with file.transaction() as tables:
            graph = Graph(tables)
            entities, matches = graph.search(query, limit)
            notes = ["No entity has all of the query, so these match only part of it."] if matches.partial else []
            if matches.total > limit:
                notes.append(f"These are the best {limit} of {matches.total:,} matches. Add words, or raise limit.")
            return bounded(entities, graph.relations_of(entities), offset, " ".join(notes))

    @app.tool(read_only=True, open_world=False)
    def open_nodes(names: list[str], offset: Offset = 0) -> Subgraph:
        """Get entities by their exact names, with the relations from and to them."""
        with file.transaction() as tables:
            graph = Graph(tables)
            entities = [entity for name in dict.fromkeys(names) if (entity := graph.entity(name))]
            return bounded(entities, graph.relations_of(entities), offset)

    @app.resource(GRAPH_URI, mime_type="application/json")
    def knowledge_graph() -> Subgraph:
        """The graph, or its first part, as read_graph gives it."""
        return read_graph()


def _add_writing_tools(app: Server, file: IndexedFile) -> None:
    @contextmanager
    def changing() -> Iterator[Graph]:
        with file.transaction(write=True) as tables:
            yield Graph(tables)
        app.notify_resource_updated(GRAPH_URI)

    @app.tool(destructive=False, idempotent=True, open_world=False)
    def create_entities(entities: list[Entity]) -> CreatedEntities:
        """Remember new people, places, projects or other things. For one that is known, use add_observations."""
        created, known = [], []
        with changing() as graph:
            for entity in entities:
                if graph.entity(entity.name):
                    known.append(entity.name)
                else:
                    graph.put(entity)
                    created.append(entity)
        note = f"These exist already and are unchanged, so use add_observations: {', '.join(known)}" if known else ""
        return CreatedEntities(created, note)

    @app.tool(destructive=False, idempotent=True, open_world=False)
    def create_relations(relations: list[Relation]) -> CreatedRelations:
        """Remember how entities are linked. Returns the relations that are new."""
        with changing() as graph:
            return CreatedRelations([relation for relation in relations if graph.link(relation)])

    @app.tool(destructive=False, idempotent=True, open_world=False)
    def add_observations(observations: list[NewObservations]) -> Additions:
        """Remember more observations about entities that exist, one fact to a string. Returns those that are new."""
        results = []
        with changing() as graph:
            for new in observations:
                entity = graph.entity(new.entity_name)
                if not entity:
                    raise ToolError(f"Nothing was added: there is no entity {new.entity_name!r}. Use create_entities.")
                results.append(Addition(entity.name, graph.observe(entity, new.contents)))
        return Additions(results)

    @app.tool(destructive=True, idempotent=True, open_world=False)
    def delete_entities(entityNames: list[str]) -> Deletion:
        """Forget each entity with one of these exact names, and its observations and relations."""
        with changing() as graph:
            return _deletion(sum(map(graph.delete, entityNames)), len(entityNames), "entities")

    @app.tool(destructive=True, idempotent=True, open_world=False)
    def delete_observations(deletions: list[OldObservations]) -> Deletion:
        """Forget facts that are wrong or out of date. Each deletion has an entity's name and their exact text."""
        deleted = 0
        with changing() as graph:
            for old in deletions:
                if entity := graph.entity(old.entity_name):
                    unwanted = set(old.observations).intersection(entity.observations)
                    entity.observations = [fact for fact in entity.observations if fact not in unwanted]
                    graph.put(entity)
                    deleted += len(unwanted)
        return _deletion(deleted, sum(len(old.observations) for old in deletions), "observations")

    @app.tool(destructive=True, idempotent=True, open_world=False)
    def delete_relations(relations: list[Relation]) -> Deletion:
        """Forget links between entities. The entities stay."""
        with changing() as graph:
            return _deletion(sum(map(graph.unlink, relations)), len(relations), "relations")


def _deletion(deleted: int, asked: int, noun: str) -> Deletion:
    rest = "" if deleted == asked else " The others weren't there."
    return Deletion(True, f"Deleted {deleted} of {asked} {noun}.{rest}")
