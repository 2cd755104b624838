import asyncio
from types import SimpleNamespace

from ferrule import Limits, Request
from ferrule.gateway.generation import Generation


class Upstream:
    """Its task 1 has ended, and its task 2 ends once it has been asked about twice."""

    site = SimpleNamespace(limits=Limits())

    def __init__(self):
        self.asked = []

    async def __call__(self, request):
        if request.method == "tools/call":
            return {"resultType": "task", "taskId": request.params["name"], "status": "working"}
        self.asked.append(task := request.params["taskId"])
        return {"taskId": task, "status": "working" if task == "2" and self.asked.count(task) < 2 else "completed"}


async def test_only_tasks_that_were_not_seen_to_end_are_kept_and_waited_for():
    upstream = Upstream()
    generation = Generation(upstream)
    for task in "12":
        await generation.call(Request("tools/call", {"name": task}))
        await generation.call(Request("tasks/get", {"taskId": task}))
    await asyncio.wait_for(generation.until_idle(), 10)
    assert upstream.asked == ["1", "2", "2"]
