"""Kills a working agent with SIGKILL at seeded random moments, and checks three claims.

1. No message whose `message_end` was seen is lost.
2. No tool runs twice.
3. Every session resumes: it reaches its answer, and each request on the way is valid.

python benchmarks/crashes.py [--kills 200] [--seed 0]
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from yoagent import Agent, Allow, Ask, ModelConfig, Session, to_json

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.checks import assert_valid_chat_request
from support.server import Answer, Server, failure
from support.wire import chat_says, chunk

TURNS = [["work"] * 3, ["work", "deploy", "work"], ["work"], ["deploy", "deploy", "work"]] * 2
ANSWER = "All done."
EVENTS = 150  # a little fewer than a whole run emits
PATIENCE = 60  # seconds


def model(request):
    """Calls the tools of the next turn. A job's name is the same however often it is asked for."""
    try:
        assert_valid_chat_request(request.json)
    except (AssertionError, IndexError):
        return failure(400, {"error": {"message": "The history is not valid."}})
    turn = sum(message["role"] == "assistant" for message in request.json["messages"])
    if turn >= len(TURNS):
        return chat_says(ANSWER)
    calls = []
    for index, name in enumerate(TURNS[turn]):
        function = {"name": name, "arguments": json.dumps({"job": f"{turn}.{index}"})}
        calls.append(
            chunk(tool_calls=[{"index": index, "id": f"c{turn}_{index}", "function": function}])
        )
    body = chat_says("Working.", *calls, finish="tool_calls")
    return Answer([body[:200], 0.002, body[200:]])


def note(path, text):
    with path.open("a") as file:
        file.write(text + "\n")


def noted(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


async def converse(folder, url, execution, events):
    """What an application does each time it starts: open the session and go on."""

    def work(job: str) -> str:
        """A sync tool with a side effect."""
        note(folder / "effects", job)
        time.sleep(0.002)
        return job

    async def deploy(job: str) -> str:
        """An async tool with a side effect, which needs approval."""
        note(folder / "effects", job)
        await asyncio.sleep(0.002)
        return job

    class Watcher:
        def before_tool(self, ctx, call):
            return Ask() if call.name == "deploy" else None

        def on_event(self, ctx, event):
            if event.type == "message_end":
                note(folder / "seen", to_json(event.message))
            events.send(None)

    with Session.open(folder / "session.jsonl") as session:
        agent = Agent(
            ModelConfig.local(url, "scripted"),
            tools=[work, deploy],
            tool_execution=execution,
            extensions=[Watcher()],
            session=session,
        )
        result = await agent.run(None if session.head else "Do the jobs.")
        while result.pending:
            result = await agent.resume({result.pending[0].id: Allow()})
        assert result.text == ANSWER, result


def child(*arguments):
    asyncio.run(converse(*arguments))


def live(processes, folder, url, execution, moment):
    """One life of the agent, ended after `moment`, if any: so many events and seconds."""
    events, sender = processes.Pipe(duplex=False)
    process = processes.Process(target=child, args=(folder, url, execution, sender))
    process.start()
    sender.close()
    with events:
        if moment:
            try:
                for _ in range(moment[0]):
                    if not events.poll(PATIENCE):
                        break
                    events.recv()
                time.sleep(moment[1])
                process.kill()
            except EOFError:
                pass  # it finished first
        process.join(PATIENCE)
        if process.is_alive():
            process.kill()
            process.join()
            return "stuck"
    killed = -(signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)  # as it is reported
    return {0: "finished", killed: "killed"}.get(process.exitcode, "failed")


def lost_messages(folder):
    with Session.open(folder / "session.jsonl", read_only=True) as session:
        stored = Counter(map(to_json, session.path_messages()))
    return Counter(noted(folder / "seen")) - stored


def try_session(processes, folder, url, chance, kills):
    """Kills one session up to `kills` times, then lets it finish."""
    tally, lost = Counter(sessions=1), Counter()
    execution = chance.choice(["parallel", "sequential", 2])
    moments = [(chance.randint(1, EVENTS // kills), chance.uniform(0, 0.004)) for _ in range(kills)]
    for moment in [*moments, None]:
        end = live(processes, folder, url, execution, moment)
        lost |= lost_messages(folder)
        if end != "killed":
            break
        tally["kills"] += 1
    effects = Counter(noted(folder / "effects"))
    with Session.open(folder / "session.jsonl", read_only=True) as session:
        messages = session.path_messages()
    answered = {m.text for m in messages if m.role == "tool_result" and not m.is_error}
    tally["messages seen"] = len(noted(folder / "seen"))
    tally["tool runs"] = effects.total()
    tally["tool runs cut off"] = len(effects.keys() - answered)
    tally["lost messages"] = lost.total()
    tally["tools run twice"] = effects.total() - len(effects)
    tally["sessions that did not resume"] = int(end != "finished")
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    processes = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    processes.set_forkserver_preload(["aiohttp", "yoagent"])
    chance, tally, faults = random.Random(options.seed), Counter(), 0
    with Server() as server:
        server.otherwise = model
        while not faults and (left := options.kills - tally["kills"]) > 0:
            with tempfile.TemporaryDirectory() as folder:
                kills = min(left, chance.randint(1, 4))
                tally.update(try_session(processes, Path(folder), server.url, chance, kills))
            faults = tally["lost messages"] + tally["tools run twice"]
            faults += tally["sessions that did not resume"]
    print(json.dumps(tally, indent=2))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
