from datetime import UTC, datetime, timedelta

import pytest

from ferrule import Client, DefinitionError
from ferrule.servers.time import create
from tests.servers.driving import Tools, in_own_process


@pytest.fixture
async def tools():
    async with Client(create(["--timezone", "Europe/Berlin"])) as client:
        yield Tools(client)


async def test_the_current_time_in_a_process_of_its_own():
    async with in_own_process("time") as client:
        before = datetime.now(UTC) - timedelta(seconds=1)
        now = await Tools(client).get_current_time(timezone="Asia/Kathmandu")
    moment = datetime.fromisoformat(now["datetime"])
    assert before <= moment <= datetime.now(UTC)
    assert moment.utcoffset() == timedelta(hours=5, minutes=45)


async def test_the_users_zone_is_the_default(tools):
    assert (await tools.get_current_time())["timezone"] == "Europe/Berlin"
    [conversion] = (await tools.convert_time(time="2026-07-01 9:00", target_timezone="UTC"))["conversions"]
    assert conversion["source"]["is_dst"] and conversion["hours_ahead"] == -2
    assert conversion["target"]["datetime"] == "2026-07-01T07:00:00+00:00"


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("asia/shanghai", "2026-01-06T07:30:00+08:00"),
        ("北京", "2026-01-06T07:30:00+08:00"),
        ("New York", "2026-01-05T18:30:00-05:00"),
        ("UTC+8", "2026-01-06T07:30:00+08:00"),
        ("GMT-0:30", "2026-01-05T23:00:00-00:30"),
        ("+0530", "2026-01-06T05:00:00+05:30"),
    ],
)
async def test_zones_as_people_write_them(tools, zone, expected):
    answer = await tools.convert_time(time="2026-01-05T23:30", source_timezone="utc", target_timezone=zone)
    assert answer["conversions"][0]["target"]["datetime"] == expected


async def test_a_time_alone_is_today_in_the_source_zone(tools):
    zone = "Pacific/Kiritimati"
    before = await tools.get_current_time(timezone=zone)
    answer = await tools.convert_time(time="14:30", source_timezone=zone, target_timezone="UTC")
    after = await tools.get_current_time(timezone=zone)
    source = answer["conversions"][0]["source"]["datetime"]
    assert source in {f"{now['datetime'][:10]}T14:30:00+14:00" for now in (before, after)}


async def test_a_skipped_hour_is_reported(tools):
    message = await tools.refusal("convert_time", time="2026-03-29 02:30", target_timezone="UTC")
    assert "skipped" in message and "2026-03-29 01:30 or 2026-03-29 03:30" in message


async def test_a_repeated_hour_gives_both_instants(tools):
    answer = await tools.convert_time(time="2026-10-25 02:30", target_timezone="UTC")
    assert [each["target"]["datetime"][11:16] for each in answer["conversions"]] == ["00:30", "01:30"]
    assert "twice" in answer["note"]


@pytest.mark.parametrize("zone", ["CST", "../../etc/passwd", "Asia", "UTC+25", "a\0"])
async def test_unknown_zones(tools, zone):
    assert "no time zone" in await tools.refusal("get_current_time", timezone=zone)


async def test_a_misspelt_zone_gets_a_suggestion(tools):
    assert "Asia/Shanghai?" in await tools.refusal("get_current_time", timezone="Shangai")
    with pytest.raises(DefinitionError, match=r"(?s)Europe/Berlin.*Usage: ferrule run"):
        create(["--timezone", "Europe/Berln"])


@pytest.mark.parametrize("time", ["25:00", "2026-02-30 10:00", "3pm", "10:00+02:00", "0001-01-01 00:00", ""])
async def test_bad_times(tools, time):
    assert "isn't a time like" in await tools.refusal("convert_time", time=time, target_timezone="UTC")
