"""The time in any zone, with daylight saving made explicit."""

import difflib
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import click
lazy import tzlocal

from ferrule import Server, ToolError
from ferrule.servers.arguments import server_command

_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?")
_CLOCK = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?:\d\d(?::\d\d)?)")


@dataclass
class Moment:
    timezone: str
    datetime: str
    day_of_week: str
    is_dst: bool


@dataclass
class Conversion:
    source: Moment
    target: Moment
    hours_ahead: float


@dataclass
class Conversions:
    conversions: list[Conversion]
    note: str | None = None


@server_command("time")
@click.option("--timezone", metavar="ZONE", help="The user's zone.  [default: this computer's]")
def create(timezone: str | None) -> Server:
    """The current time, and conversions between time zones."""
    try:
        local = find_zone(timezone) if timezone else _system_zone()
    except ToolError as error:
        raise click.UsageError(str(error)) from None
    app = Server("time", instructions=f"The user's time zone is {local}.")

    @app.tool(read_only=True, open_world=False)
    def get_current_time(timezone: str = "") -> Moment:
        """Get the date and time now. Use it whenever an answer depends on today's date or the hour.

        Args:
            timezone: An IANA name such as Asia/Shanghai, or an offset such as UTC+8. By default, the user's zone.
        """
        return _describe(datetime.now(find_zone(timezone) if timezone else local))

    @app.tool(read_only=True, open_world=False)
    def convert_time(time: str, target_timezone: str, source_timezone: str = "") -> Conversions:
        """Convert a time between zones. A time that daylight saving repeats gives two conversions.

        Args:
            time: On the 24-hour clock: `2026-03-08 14:30`, or `14:30` for today in the source zone.
            target_timezone: An IANA name such as Europe/London, or an offset such as UTC+8.
            source_timezone: The zone that `time` is in. By default, the user's zone.
        """
        source = find_zone(source_timezone) if source_timezone else local
        try:
            return _convert(_parse(time, source), find_zone(target_timezone))
        except (ValueError, OverflowError) as error:
            raise ToolError(f"{time!r:.60} isn't a time like `2026-03-08 14:30` or `14:30`: {error}.") from None

    return app


def find_zone(name: str) -> tzinfo:
    key = name.strip().lower().replace(" ", "_")
    if offset := _OFFSET.fullmatch(key.replace("_", "")):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    zones = _zones()
    if key in zones:
        return ZoneInfo(zones[key])
    close = dict.fromkeys(zones[match] for match in difflib.get_close_matches(key[:60], zones, cutoff=0.8))
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise ToolError(f"There is no time zone {name!r:.60}.{hint} Give an IANA name such as Asia/Shanghai, or UTC+8.")


@cache
def _zones() -> dict[str, str]:
    """Zones by their names in lower case, and by their cities."""
    names = sorted(available_timezones())
    regions = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/")
    cities = {name.rpartition("/")[2].lower(): name for name in names if name.startswith(regions)}
    return cities | {"beijing": "Asia/Shanghai", "北京": "Asia/Shanghai"} | {name.lower(): name for name in names}


def _system_zone() -> tzinfo:
    try:
        return tzlocal.get_localzone()
    except LookupError, ValueError:
        raise ToolError("This computer's time zone has no IANA name: give one with --timezone.") from None


def _parse(text: str, zone: tzinfo) -> datetime:
    match = _CLOCK.fullmatch(text.strip())
    if not match:
        raise ValueError("use the 24-hour clock, with no offset")
    day, clock = match.groups()
    date = datetime.fromisoformat(day) if day else datetime.now(zone)
    return datetime.combine(date, time.fromisoformat(clock if clock[2] == ":" else f"0{clock}"), zone)


def _convert(wall: datetime, target: tzinfo) -> Conversions:
    first, second = wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC)
    named = f"{wall:%Y-%m-%d %H:%M} in {wall.tzinfo}"
    if first > second:
        before, after = second.astimezone(wall.tzinfo), first.astimezone(wall.tzinfo)
        raise ToolError(
            f"{named} doesn't exist: it is skipped when the clocks go forward. "
            f"You may mean {before:%Y-%m-%d %H:%M} or {after:%Y-%m-%d %H:%M}."
        )
    if first == second:
        return Conversions([_conversion(wall, target)])
    note = f"{named} happens twice: it is repeated when the clocks go back. The earlier one is first."
    return Conversions([_conversion(wall, target), _conversion(wall.replace(fold=1), target)], note)


def _conversion(source: datetime, zone: tzinfo) -> Conversion:
    target = source.astimezone(zone)
    ahead = target.replace(tzinfo=None) - source.replace(tzinfo=None)
    return Conversion(_describe(source), _describe(target), ahead / timedelta(hours=1))


def _describe(moment: datetime) -> Moment:
    return Moment(str(moment.tzinfo), moment.isoformat(timespec="seconds"), f"{moment:%A}", bool(moment.dst()))
