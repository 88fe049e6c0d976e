"""The example page in Chromium, used as a person would."""

import re

import pytest
from playwright.sync_api import expect

from support.server import Answer
from support.wire import chat_says, claude_events, claude_says, sse

expect.set_options(timeout=90_000)


@pytest.fixture
def page(browser, site):
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(site)
        expect(page.get_by_role("status")).to_have_text("Ready")
        yield page
        assert not errors


def say(page, prompt):
    page.get_by_label("Message").fill(prompt)
    page.get_by_role("button", name="Send").click()


def settle(page):
    expect(page.get_by_role("button", name="Send")).to_be_visible()


@pytest.fixture
def live_page(page, real_model):
    config = real_model.config()
    page.get_by_label("Model").fill(f"local:{config.id}")
    page.get_by_label("Endpoint").fill(config.base_url)
    return page


@pytest.mark.real_model
def test_a_real_model_calls_the_tool(live_page):
    say(live_page, "Roll a die with 20 sides.")
    settle(live_page)
    card = live_page.locator(".tool").inner_text()
    rolled = re.fullmatch(r'roll_die \{"sides":20\}\nThe die shows (\d+)\.', card)
    assert rolled, card
    assert rolled[1] in live_page.locator(".assistant").inner_text()


@pytest.mark.real_model
def test_the_button_stops_a_real_model(live_page):
    say(live_page, "Write a long story about a lighthouse keeper.")
    expect(live_page.locator(".assistant")).to_contain_text(re.compile(r"(\w+\W+){5}"))
    live_page.get_by_role("button", name="Stop").click()
    settle(live_page)
    assert live_page.locator("#log > :last-child").inner_text() == "Stopped."


def test_errors_markup_the_stop_button_and_going_on(page, server, hung_up):
    page.get_by_label("Endpoint").fill(server.url)
    say(page, "Hi")
    expect(page.locator(".error")).to_contain_text("No API key for anthropic")

    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    server.answer(
        claude_says(("call", "a", "roll_die", f'{{"sides": "{markup}"}}')),
        Answer([sse(*claude_events("Lost")[:3]), 0.1], end="drop"),
        Answer(sse(*claude_events(markup)[:3]), end="hang"),
        claude_says("Going on."),
    )
    page.get_by_label("API key").fill("typed-key")
    say(page, "Hi")
    expect(page.locator(".assistant")).to_have_text([markup])
    assert markup in page.locator(".tool").inner_text() and not page.locator("img").count()
    assert server.answering and server.last.headers["x-api-key"] == "typed-key"
    page.get_by_role("button", name="Stop").click()
    settle(page)
    hung_up()

    say(page, "More")
    expect(page.locator(".assistant")).to_have_text([markup, "Going on."])
    assert b"roll_die" in str(server.last.json["messages"]).encode()


@pytest.mark.parametrize("changed", ["Model", "Endpoint"])
def test_a_key_does_not_follow_to_another_provider_or_endpoint(page, server, changed):
    server.otherwise = chat_says("Hello.")
    page.get_by_label("Model").fill("local:first")
    page.get_by_label("Endpoint").fill(server.url)
    page.get_by_label("API key").fill("typed-key")
    page.get_by_label("Model").fill("local:second")
    say(page, "Hi")
    expect(page.locator(".assistant")).to_have_count(1)
    settle(page)
    assert server.last.headers["authorization"] == "Bearer typed-key"

    page.get_by_label(changed).fill("ollama:third" if changed == "Model" else f"{server.url}/other")
    say(page, "Hi")
    expect(page.locator(".assistant")).to_have_count(2)
    assert "authorization" not in server.last.headers
