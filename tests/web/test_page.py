"""The page of `yoagent serve` in Chromium, used as a person would, by `scripts/test-web`."""

import os
import re

import pytest

from support.chat_client import write_shop, yoagent_serve

if not os.environ.get("TEST_WEB"):
    pytest.skip("run scripts/test-web", allow_module_level=True)

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor Chromium itself can reach another host.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(
            executable_path=os.environ["CHROMIUM"], args=[offline]
        ) as it:
            yield it


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def shop(folder):
    write_shop(folder)
    with yoagent_serve(folder, "agent:spec") as process:
        yield process.url


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since a new one takes longer than most of them."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda it: "Policy" in it.text and problems.append(it.text))
    page.on("request", lambda it: "//127.0.0.1:" in it.url or problems.append(it.url))
    return page, problems


@pytest.fixture
def blank(tab):
    """A page that must raise no error, break no policy and ask no other host for anything."""
    page, problems = tab
    problems.clear()
    page.set_viewport_size({"width": 1000, "height": 700})
    page.goto("about:blank")
    yield page
    assert not problems


@pytest.fixture
def page(blank, shop):
    blank.goto(shop)
    expect(blank.get_by_role("heading", name="Chat with shop")).to_be_visible()
    return blank


def say(page, prompt):
    expect(button(page, "Send")).to_be_visible()
    page.get_by_label("Message", exact=True).fill(prompt)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def replies(page):
    return page.locator(".answer > .prose")


def test_approve_from_the_keyboard_after_a_reload(page, folder):
    say(page, "refund order-1")
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.press("Enter")  # a stray one
    page.reload()
    expect(page.locator(".asking dd")).to_have_text("order-1")
    assert "token" not in page.url and not (folder / "refunds").exists()
    page.locator(".asking").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(replies(page)).to_have_text(["Let me see.", "The tool said: Refunded."])
    expect(page.locator(".call .state")).to_have_text("Done")
    expect(page.locator(".usage").last).to_have_text(re.compile(r"0 in0% cached0 out.* s"))
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    assert (folder / "refunds").read_text() == "order-1\n"


def test_deny_with_a_reason(page):
    say(page, "refund order-2")
    expect(page.locator(".asking")).to_be_focused()
    page.get_by_label("Reason for denying").fill("Too late")
    button(page, "Deny").click()
    expect(replies(page).last).to_have_text("The tool said: Tool call denied: Too late")
    expect(page.locator(".call .state")).to_have_text("Denied")


def test_a_tool_that_the_page_answers(page):
    say(page, "where")
    page.get_by_label("Result").fill("Oslo")
    button(page, "Answer").click()
    expect(replies(page)).to_have_text(["The tool said: Oslo"])


def test_a_retry_leaves_one_answer(page):
    say(page, "flaky once")
    expect(replies(page)).to_have_text(["Right answer."])
    assert "Wrong" not in page.locator("#messages").text_content()


def test_sources_are_listed_as_text_with_safe_links(page):
    say(page, "search tea")
    expect(page.locator(".sources .title")).to_have_text(["<b>Green</b> tea", "Trap"])
    expect(page.locator(".sources a")).to_have_attribute("href", "https://tea.invalid/green")
    expect(page.locator(".call .name")).to_have_text(["web_search"])


def test_a_reload_joins_the_run(page, folder):
    say(page, "slow reload")
    expect(replies(page)).to_have_text(["Once upon"])
    page.reload()
    expect(replies(page)).to_have_text(["Once upon"])
    (folder / "reload").touch()
    expect(button(page, "Regenerate")).to_be_visible()
    expect(replies(page)).to_have_text(["Once upon a time."])


def test_stop_with_escape(page):
    say(page, "wait never")
    expect(page.locator(".call .gist")).to_have_text("Waiting.")
    page.keyboard.press("Escape")
    expect(page.locator(".remark")).to_contain_text("Stopped.")
    page.reload()
    expect(page.locator(".remark")).to_contain_text("Stopped.")
    say(page, "echo Next.")
    expect(replies(page)).to_have_text(["Next."])


def test_an_error_is_explained_and_a_refused_message_is_kept(page):
    say(page, "fail")
    expect(page.locator(".error")).to_contain_text("ApiError")
    page.locator("#picker").set_input_files(
        {"name": "a.zip", "mimeType": "application/zip", "buffer": b"\0\xff"}
    )
    expect(page.locator("#attached")).to_have_text("a.zip")
    say(page, "Read this")
    expect(page.get_by_role("alert")).to_contain_text("application/zip")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Read this")


def test_attach_edit_rename_and_delete(page):
    page.locator("#picker").set_input_files(
        {"name": "dot.gif", "mimeType": "image/gif", "buffer": GIF}
    )
    expect(page.locator("#attached img")).to_be_visible()
    say(page, "look")
    expect(replies(page)).to_have_text(["I see image/gif."])
    button(page, "Edit").click()
    say(page, "echo Edited.")
    expect(replies(page)).to_have_text(["Edited."])
    expect(page.locator(".prompt img")).to_have_count(1)

    button(page, "Rename look").press("Enter")
    page.get_by_label("Title").fill("<b>Mine</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>Mine</b>")
    button(page, "Delete <b>Mine</b>").press("Enter")
    button(page, "Delete").click()
    expect(page.get_by_role("link", name="Mine")).to_have_count(0)
    expect(page.locator("#welcome")).to_be_visible()


def test_a_picture_that_is_only_an_address_is_a_link(page):
    say(page, "poster")
    picture = page.get_by_role("link", name="image/png")
    expect(picture).to_have_attribute("href", "https://tea.invalid/poster.png")


def test_a_models_text_is_never_markup_a_script_or_a_request(page):
    text = [
        "<img src=//a.invalid/1 onerror=alert(1)><script>alert(2)</script>",
        "![secret](https://a.invalid/2) [click](javascript:alert(3)) [data](data:text/html,x)",
        "```html\n</code><iframe src=//a.invalid/3>\n```",
    ]
    say(page, "echo " + "\n\n".join(text))
    expect(button(page, "Regenerate")).to_be_visible()
    expect(replies(page).locator("p").first).to_have_text(text[0])
    assert replies(page).locator("img, script, iframe").count() == 0
    expect(replies(page).locator("a")).to_have_text(["Image: secret"])


MARKDOWN = {
    "**b** *i* `<c>` ~~d~~ snake_case_name 2 * 3 * 4": (
        "<p><strong>b</strong> <em>i</em> <code>&lt;c&gt;</code> <del>d</del> "
        "snake_case_name 2 * 3 * 4</p>"
    ),
    "**a *b* c** *d **e** f* \\*g": (
        "<p><strong>a <em>b</em> c</strong> <em>d <strong>e</strong> f</em> *g</p>"
    ),
    "3. a\n   - b\n\n4. c\n\nd": (
        '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol><p>d</p>'
    ),
    "# a\n> b\n\n---": "<h2>a</h2><blockquote><p>b</p></blockquote><hr>",
    "a|b\n-|-:\n1|2": (
        '<div class="table"><table><thead><tr><th class="left">a</th><th class="right">b</th></tr>'
        '</thead><tbody><tr><td class="left">1</td><td class="right">2</td></tr></tbody>'
        "</table></div>"
    ),
}


def test_markdown_is_the_same_streamed_or_whole_and_survives_deep_nesting(page):
    render = """async (texts) => {
        const { showMarkdown } = await import("./markdown.js");
        const node = document.createElement("div");
        for (const text of texts) showMarkdown(node, text);
        return node.innerHTML;
    }"""
    for text, html in MARKDOWN.items():
        assert page.evaluate(render, [text]) == html
        assert page.evaluate(render, [text[:end] for end in range(len(text) + 1)]) == html
    for piece in (">", "- ", "*a ", "[", "`", "_", "[a](", "- -", "|-"):
        assert page.evaluate(render, [piece * 20_000 + "end"]).count("end") == 1


def test_at_phone_width_nothing_overflows_and_the_chats_are_in_a_drawer(page):
    page.set_viewport_size({"width": 360, "height": 700})
    say(page, f"echo {'long' * 60}\n\n```\n{'code ' * 60}\n```\n\n{'|a' * 30}\n{'|-' * 30}")
    expect(button(page, "Regenerate")).to_be_visible()
    assert page.locator("#scroller").evaluate("it => it.scrollWidth <= it.clientWidth")
    expect(button(page, "New chat")).to_be_hidden()
    button(page, "Show chats").click()
    expect(button(page, "New chat")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#welcome")).to_be_visible()


def test_without_the_token_the_page_says_what_to_do(page):
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Open the address that yoagent serve printed")


@pytest.mark.real_model
def test_the_real_local_model_answers(blank, real_model, tmp_path):
    config = real_model.config()
    model = ["-m", f"local:{config.id}", "--base-url", config.base_url]
    with yoagent_serve(tmp_path, *model) as process:
        blank.goto(process.url)
        say(blank, "What is the capital of France? Answer in one word.")
        expect(replies(blank)).to_contain_text("Paris")
        expect(blank.locator(".usage")).to_have_text(re.compile(r"[1-9]\d* in.*[1-9]\d* out"))
