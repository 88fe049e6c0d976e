"""Seeded conversations with servers that have secret limits, and with servers that lie.

YOAGENT_FULL_PROPERTIES=1 runs 100 conversations on each protocol, in place of a few.
"""

import json
import os
import random

import pytest

from yoagent import ProviderError, messages_from_json, to_json

from support.checks import assert_every_call_answered
from support.picky import Picky, document, holds, output_limit, picture
from support.protocols import DIALECTS

CONVERSATIONS = 100 if os.environ.get("YOAGENT_FULL_PROPERTIES") else 2
PROMPTS = 40
MISLEADING = [
    "prompt is too long",
    "prompt is too long: 250000 tokens > 200000 maximum",
    "This model's maximum context length is 300 tokens",
    "image exceeds 5 MB maximum",
    "One side exceeds the limit of 8000 pixels",
    "Range of max_tokens should be [1, 8192]",
    "Bad file. See the documentation.",
    "Request Entity Too Large",
]


def secret_limits(chance):
    choices = {
        "tokens": chance.randint(6_000, 20_000),
        "bytes": chance.randint(50_000, 150_000),
        "images": chance.randint(2, 10),
        "files": chance.randint(1, 4),
        "calls": chance.randint(4, 15),
        "output": chance.randint(1_100, 30_000),
    }
    return {name: choices[name] for name in chance.sample(list(choices), chance.randint(1, 3))}


def prompt_and_work(chance, number):
    words = f"Prompt {number}: {'say more ' * chance.choice([1, 10, 300])}end {number}."
    make = chance.choice([picture, picture, picture, document, None, None])
    attached = [make(number, chance.choice([300, 3_000, 15_000]))] if make else []
    work = [
        {"chars": chance.choice([20, 500, 3_000]), "pictures": chance.choice([0, 0, 1]), "first": n}
        for n in range(1_000 + 3 * number, 1_000 + 3 * number + chance.choice([0, 0, 1, 2]))
    ]
    return words, attached, [*work, "Done " * chance.choice([1, 100])]


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_conversations_finish_whatever_the_limits(dialect):
    for seed in range(CONVERSATIONS):
        chance = random.Random(f"{dialect} {seed}")
        limits = secret_limits(chance)
        server = Picky(dialect, status=chance.choice([400, 413, 422]), **limits)
        agent, failed_turns = server.agent(), 0
        for number in range(PROMPTS):
            if number % 13 == 12:  # another process goes on
                agent = server.agent(messages=messages_from_json(to_json(agent.messages)))
            words, attached, server.script = prompt_and_work(chance, number)
            start = len(server.log)
            assert (await agent.run([words, *attached])).text.startswith("Done")

            log = server.log[start:]
            first = next(body for body, was_accepted in log if was_accepted)
            assert all(holds(first, it) for it in attached), (seed, number)
            assert all(words.encode() in body for body, _ in log), (seed, number)
            outcomes = "".join("+" if was_accepted else "-" for _, was_accepted in log)
            assert "-" * 8 not in outcomes
            failed_turns += outcomes.count("-+")
        assert_every_call_answered(agent.messages)
        dialect.validate(json.loads(server.last))
        assert failed_turns <= 4 + 2 * len(limits), (seed, limits)
        assert server.refusals <= 10 + 5 * len(limits), (seed, limits)


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_nothing_is_lost_to_a_random_refusal_without_evidence_and_an_event(dialect):
    for seed in range(CONVERSATIONS):
        chance = random.Random(f"{dialect} {seed}")
        rate = chance.choice([0.1, 0.3, 0.7])
        server = Picky(dialect, also_refuses=lambda _, r=rate, c=chance: c.random() < r)
        agent, expected, output = server.agent(), [], None
        for number in range(PROMPTS // 2):
            server.words, server.status = chance.choice(MISLEADING), chance.choice([400, 413, 422])
            words, attached, server.script = prompt_and_work(chance, number)
            expected += words, *attached
            start, window = len(server.log), agent.context_usage()[1]
            agent.seen.events.clear()
            try:
                await agent.run([words, *attached])
            except ProviderError:
                server.script = []

            outcomes = "".join(
                "+" if was_accepted else "-" for _, was_accepted in server.log[start:]
            )
            events = agent.seen.of("compaction")
            assert sum(event.is_recovery for event in events) <= outcomes.count("-+")
            if events:
                expected, output = [], None
                continue
            assert agent.context_usage()[1] >= window
            for body in (body for body, was_accepted in server.log[start:] if was_accepted):
                sent = [
                    it.encode() in body if type(it) is str else holds(body, it) for it in expected
                ]
                assert all(sent), (seed, number)
                assert output_limit(body) == (output := output or output_limit(body))


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_refusals_that_go_away_on_the_next_try_cost_nothing(dialect):
    chance = random.Random(str(dialect))
    server = Picky(dialect)
    server.also_refuses = lambda _: bool(server.log) and server.log[-1][1] and chance.random() < 0.5
    agent, sent = server.agent(), []
    for number in range(PROMPTS // 2):
        server.words = chance.choice([None, *MISLEADING[-3:], *MISLEADING[1:3]])
        server.words = server.words if number < 5 or "200000" not in str(server.words) else None
        server.status = chance.choice([400, 413, 422])
        words, attached, server.script = prompt_and_work(chance, number)
        await agent.run([words, *attached])
        sent += attached
    assert server.refusals > 5 and not agent.seen.of("compaction")
    assert all(holds(server.last, it) for it in sent)
