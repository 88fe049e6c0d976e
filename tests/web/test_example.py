"""examples/fastapi_chat.py, as its docstring runs it."""

from docs.blocks import ROOT

from docs import offline

from support.chat_client import Client, decision, http_session, only, user


async def test_the_fastapi_example_asks_before_a_refund(tmp_path):
    variables = {"PORT": "0", "CHAT_TOKEN": "secret", "DATABASE_URL": ""}
    with offline.start(ROOT / "examples/fastapi_chat.py", cwd=tmp_path, **variables) as process:
        try:
            url = offline.address_of(process)
            async with http_session() as http:
                client = Client(http, f"{url}/api")
                assert (await client.refusal(user("Refund 7.")))[0] == 401
                http.headers["authorization"] = "Bearer secret"
                asked = only(await client.send(user("Refund 7.")), "tool-approval-request")
                chunks = await client.send(decision(asked["toolCallId"]))
        finally:
            process.kill()
    assert only(chunks, "tool-output-available")["output"] == "Refunded order 7 to Ada's card."
