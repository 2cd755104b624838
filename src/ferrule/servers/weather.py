"""The weather and a short forecast, from wttr.in."""

import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

import click
import msgspec

from ferrule import Server, ToolError
from ferrule.servers.arguments import positive, server_command
from ferrule.servers.remote import Cache, ask, base_url

City = Annotated[str, msgspec.Meta(max_length=200)]


@dataclass
class Weather:
    place: str
    observed: str | None
    conditions: str
    temperature_c: float
    temperature_f: float
    feels_like_c: float
    humidity_percent: float
    precipitation_mm: float
    wind_kmh: float
    wind_from: str


@dataclass
class Period:
    time: str
    conditions: str
    temperature_c: float
    chance_of_rain_percent: float
    chance_of_snow_percent: float
    wind_kmh: float


@dataclass
class Day:
    date: str
    low_c: float
    high_c: float
    low_f: float
    high_f: float
    sunrise: str
    sunset: str
    periods: list[Period]


@dataclass
class Forecast:
    place: str
    days: list[Day]


@server_command("weather")
@click.option("--url", type=base_url, default="https://wttr.in", metavar="URL", help="A wttr.in server.")
@positive("--cache", default=600, metavar="SECONDS", help="How long an answer is kept.")
@positive("--timeout", default=20, metavar="SECONDS", help="How long to wait for one.")
def create(url: str, cache: int, timeout: int) -> Server:
    """The weather and a three-day forecast, from wttr.in."""
    reports = Cache[tuple[Weather, list[Day]]](cache, size=256)
    app = Server("weather")

    async def report(city: str) -> tuple[Weather, list[Day]]:
        # wttr.in reads a slash as the end of the name, and takes no name to mean the caller's own location.
        name = " ".join(unicodedata.normalize("NFKC", city).replace("/", " ").split())
        if not any(character.isalnum() for character in name):
            raise ToolError("Name a city, such as 北京 or Paris.")
        return await reports.get(name.casefold(), lambda: _download(url, name, timeout))

    @app.tool(read_only=True, open_world=True)
    async def get_weather(city: City) -> Weather:
        """Get the weather in a place now. Check `place` in the answer: it is the nearest match to the name.

        Args:
            city: A name in any script, such as 北京 or `Paris, Texas`, or `latitude,longitude`.
        """
        weather, _ = await report(city)
        return weather

    @app.tool(read_only=True, open_world=True)
    async def get_forecast(city: City, days: Annotated[int, msgspec.Meta(ge=1, le=3)] = 3) -> Forecast:
        """Get the forecast for a place, in three-hour periods of its local time.

        Args:
            city: A name in any script, such as 北京 or `Paris, Texas`, or `latitude,longitude`.
            days: How many days, counting today: 2 reaches tomorrow.
        """
        weather, forecast = await report(city)
        if not forecast:
            raise ToolError(f"wttr.in has no forecast for {weather.place} now. Try again later.")
        return Forecast(weather.place, forecast[:days])

    return app


async def _download(url: str, city: str, timeout: float) -> tuple[Weather, list[Day]]:
    # The tilde marks a place's name, so that one like "Is" or "De" isn't taken for a language.
    status, body = await ask("wttr.in", f"{url}/~{quote(city, safe=',')}", {"format": "j1"}, timeout)
    excerpt = " ".join(body[:200].decode(errors="replace").split())
    if excerpt.lower().startswith(("location not found", "unknown location")):
        raise ToolError(f"wttr.in knows no place called {city!r}. Check the spelling, or add the country.")
    if status != 200:
        raise ToolError(f"wttr.in answered with HTTP {status}: {excerpt!r}. Try again later.")
    try:
        data = msgspec.json.decode(body)
        return _weather(data, city), [_day(day) for day in data.get("weather") or []]
    except msgspec.DecodeError, LookupError, TypeError, ValueError:
        raise ToolError(f"wttr.in sent no weather for {city!r}, but {excerpt!r}. Try again later.") from None


def _weather(data: Any, city: str) -> Weather:
    now = data["current_condition"][0]
    area = (data.get("nearest_area") or [{}])[0]
    names = [_text(area[part]) for part in ("areaName", "region", "country") if area.get(part)]
    return Weather(
        place=", ".join(dict.fromkeys(filter(None, names))) or city,
        observed=now.get("localObsDateTime"),
        conditions=_text(now["weatherDesc"]),
        temperature_c=float(now["temp_C"]),
        temperature_f=float(now["temp_F"]),
        feels_like_c=float(now["FeelsLikeC"]),
        humidity_percent=float(now["humidity"]),
        precipitation_mm=float(now["precipMM"]),
        wind_kmh=float(now["windspeedKmph"]),
        wind_from=now["winddir16Point"],
    )


def _day(day: Any) -> Day:
    return Day(
        date=day["date"],
        low_c=float(day["mintempC"]),
        high_c=float(day["maxtempC"]),
        low_f=float(day["mintempF"]),
        high_f=float(day["maxtempF"]),
        sunrise=day["astronomy"][0]["sunrise"],
        sunset=day["astronomy"][0]["sunset"],
        periods=[_period(period) for period in day["hourly"]],
    )


def _period(period: Any) -> Period:
    hour, minute = divmod(int(period["time"]), 100)
    return Period(
        time=f"{hour:02}:{minute:02}",
        conditions=_text(period["weatherDesc"]),
        temperature_c=float(period["tempC"]),
        chance_of_rain_percent=float(period["chanceofrain"]),
        chance_of_snow_percent=float(period["chanceofsnow"]),
        wind_kmh=float(period["windspeedKmph"]),
    )


def _text(wrapped: Any) -> str:
    return str(wrapped[0]["value"]).strip()
