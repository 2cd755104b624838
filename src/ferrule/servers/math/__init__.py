"""The `math` server: a calculator and a unit converter."""

import sys
import time

from ferrule import Server
from ferrule.servers.arguments import server_command
from ferrule.servers.math import expressions, units
from ferrule.version import __version__


@server_command("math")
def create() -> Server:
    """A calculator and a unit converter."""
    app = Server("math", version=__version__, instructions="Use these tools in place of doing arithmetic yourself.")
    started = time.monotonic()

    @app.tool(read_only=True, open_world=False)
    def calculate(expression: str) -> str:
        """Work out an arithmetic expression. Whole numbers and decimals are exact; other results have 15 digits.

        Operators: + - * / // % ** (or ^) and ! for a factorial. Constants: pi, e, tau. Functions: sqrt, cbrt, exp,
        log(x, base=e), ln, log2, log10, sin, cos, tan and their a- and -h forms, atan2, hypot, degrees, radians, abs,
        round, floor, ceil, trunc, factorial, comb, perm, gcd, lcm, isqrt, pow, min, max, sum, prod, mean, median.
        Angles are in radians; write 30° for degrees.

        Args:
            expression: Such as "2 ** 10 + 1" or "sqrt(2) * sin(pi / 4)".
        """
        return expressions.calculate(expression)

    @app.tool(read_only=True, open_world=False)
    def unit_convert(value: float, from_unit: str, to_unit: str) -> str:
        """Convert a length, area, volume, mass, time, speed, temperature, energy, pressure or amount of data.

        Args:
            value: The amount, in from_unit.
            from_unit: A name or symbol in English or Chinese, such as "km", "celsius", "m/s", "斤" or "平方米".
            to_unit: A unit of the same kind.
        """
        return units.convert(value, from_unit, to_unit)

    @app.resource("info://server/status", mime_type="application/json")
    def status() -> dict[str, str | int]:
        """What this server runs on, and for how long it has run."""
        return {
            "status": "running",
            "server": app.name,
            "version": __version__,
            "python": sys.version.split()[0],
            "platform": sys.platform,
            "uptime_seconds": int(time.monotonic() - started),
        }

    @app.prompt
    def math_tutor(topic: str) -> str:
        """A lesson on a topic in mathematics.

        Args:
            topic: What to learn, such as "fractions".
        """
        return (
            f"Teach me this topic in mathematics: {topic}\n\n"
            "Begin with the idea in plain words, then work through one example step by step. Check each number with "
            "the calculate tool. End with an exercise, and wait for my attempt before you show its solution. "
            "Reply in the language that the topic is written in."
        )

    return app
