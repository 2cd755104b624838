"""The `ferrule` command. It parses arguments and prints; the work is done elsewhere."""

import atexit
import gc
import importlib

from ferrule.collector import collector_paused
from ferrule.startup import CORE_LIBRARIES, import_lightly
from ferrule.version import __version__
lazy from ferrule.cli.output import harmless
lazy from ferrule.protocol.errors import DefinitionError, FerruleError

with collector_paused():
    import_lightly("click.core", "click.decorators", "click.parser", "click.types", "click.utils", "inspect")
    import click

# Each command's module in this package, and its name there. Hosts launch `run` constantly, so a module is imported
# only when its command is used. Keep heavy imports lazy: `--help` and completion load every module.
COMMANDS = {
    "run": "run:run",
    "gateway": "gateway:gateway",
    "list": "listing:list_",
    "call": "call:call",
    "read": "call:read",
    "prompt": "call:prompt",
    "chat": "chat:chat",
    "new": "new:new",
    "check": "check:check",
    "docs": "docs:docs",
    "search": "add:search",
    "add": "add:add",
    "remove": "add:remove",
    "install": "install:install",
    "doctor": "doctor:doctor",
    "approve": "approve:approve",
    "dev": "dev:dev",
    "audit": "audit:audit",
    "login": "login:login",
    "logout": "login:logout",
    "keys": "keys:keys",
    "completion": "completion:completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        with collector_paused():
            import_lightly(*CORE_LIBRARIES)
            command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Turn ordinary failures into a message and an exit status. A message may quote a server."""
        try:
            return super().invoke(ctx)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(error.command_name, possibilities=list(COMMANDS), ctx=ctx) from None
        except click.ClickException as error:
            error.message = harmless(error.message)  # type: ignore[misc]
            raise
        except BrokenPipeError:
            raise  # click ends quietly
        except DefinitionError as error:
            raise click.UsageError(harmless(str(error))) from None
        except (FerruleError, OSError) as error:
            raise click.ClickException(harmless(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="ferrule %(version)s")
def ferrule() -> None:
    """Serve and use Model Context Protocol servers.

    A TARGET is a URL, a .py file (FILE.py:NAME picks the object), the name of a configured or bundled server, or a
    command line in quotes.
    """


def main() -> None:
    atexit.register(gc.freeze)  # or Python would look for garbage in all that was imported
    # On Windows click would expand `*`, `~` and `%NAME%` inside arguments that are meant for a server.
    ferrule.main(prog_name="ferrule", windows_expand_args=False)
