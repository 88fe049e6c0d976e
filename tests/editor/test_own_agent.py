"""`yoagent acp module:spec`."""

from editor.scripts import calls, results

from support.wire import chat_says

APP = '''
import os, subprocess
from yoagent import Agent, AgentSpec, Limits, ModelConfig, Tool, ToolContext, tool
from yoagent.toolkits import SubAgentTool

print("loading")

@tool(needs_approval=True)
def refund(context: ToolContext, amount: int) -> str:
    """Refund a customer."""
    print("printed")
    os.write(1, b"written")
    subprocess.run("echo from a child; cat", shell=True)
    return f"{{context.deps}} paid {{amount}}"

locate = Tool("locate", "Find the user.", {{"type": "object", "properties": {{}}}})
model = ModelConfig.parse("local:default", base_url={url!r})
clerk = AgentSpec(model, name="clerk", description="Refunds.", tools=[refund])
tools = [refund, locate, SubAgentTool(clerk)]
agent = Agent(model, tools=tools, deps="Acme", limits=Limits(max_turns=4))
'''


async def test_it_asks_keeps_stdout_clean_and_reloads(start, server, home, tmp_path, capfd):
    (home / "app.py").write_text(APP.format(url=server.url))
    editor = await start("app:agent", address=False)
    await editor.new()
    server.answer(calls("refund", amount=1), calls("refund", amount=2), calls("locate"))
    server.answer(chat_says("Paid"))
    assert await editor.prompt("Go", answers=["allow_once", "reject_once"]) == "end_turn"
    paid, denied, outside = results(server)
    assert paid == "Acme paid 1" and "said no" in denied and "cannot run" in outside
    printed = capfd.readouterr().err
    assert all(it in printed for it in ("loading", "printed", "written", "from a child"))

    server.answer(calls("clerk", task="Pay"), calls("refund", amount=9))
    server.answer(chat_says("Nine paid"), chat_says("."))
    assert await editor.prompt("Delegate", answers=["allow_once"]) == "end_turn"
    assert editor.questions[-1].raw_input == {"amount": 9} and "Nine paid" in results(server)[-1]
    assert editor.updates("tool_call_update")[-1]["status"] == "completed"

    server.answer(calls("refund", amount=3))
    assert await editor.prompt("More", answers=["cancelled"]) == "cancelled"
    await editor.load(editor.id)
    assert [it["content"]["text"] for it in editor.updates("user_message_chunk")] == [
        "Go",
        "Delegate",
        "More",
    ]
    server.answer(*(calls("refund", amount=str(it) + "x") for it in range(4)))
    assert await editor.prompt("Loop") == "max_turn_requests"

    assert len((await editor.agent.list_sessions()).sessions) == 1
    assert not list(home.glob("data/yoagent/sessions/*.jsonl"))  # the command's own
