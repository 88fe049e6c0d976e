"""An explicit key stays with its host where a resource, a location or a region names that."""

from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    Extension,
    ModelConfig,
    NetworkError,
    ProviderRegistry,
    RetryConfig,
)
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

KEY = "explicit-secret"
CLOUDS = {
    "azure": lambda place: ModelConfig.azure("gpt-5.5", resource=place),
    "claude on azure": lambda place: ModelConfig.azure("claude-sonnet-5", resource=place),
    "vertex": lambda place: ModelConfig.vertex("gemini-3.6-flash", project="p", location=place),
    "claude on vertex": lambda place: ModelConfig.vertex(
        "claude-sonnet-5", project="p", location=place
    ),
    "bedrock": lambda place: ModelConfig.bedrock("amazon.nova-pro-v1:0", region=place),
}


@pytest.fixture(autouse=True)
def ambient_credentials(monkeypatch):
    """What a host with no explicit key gets. With these, no cloud is asked for any."""

    async def default_headers():
        return {"authorization": "Bearer ambient"}

    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "ambient")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ambient")
    for module in "yoagent.providers._gemini", "yoagent.providers._gemini.credentials":
        monkeypatch.setattr(f"{module}.default_headers", default_headers)


class Unplugged:
    """A transport that keeps each request, and opens no socket."""

    def __init__(self):
        self.requests = []

    async def send(self, request):
        self.requests.append(request)
        raise NetworkError("Unplugged.")


def by_fallback(agent, second, spec):
    return agent(fallback=[second])


def by_set_model(agent, second, spec):
    made = agent()
    made.set_model(second)
    return made


def by_a_hook(agent, second, spec):
    class Reroute(Extension):
        def before_model(self, ctx, config):
            return config.replace(model=second)

    return agent(extensions=[Reroute()])


def by_a_hand_off(agent, second, spec):
    return agent(handoffs=[spec], provider=MockProvider([call("transfer_to_other")]))


def by_a_sub_agent(agent, second, spec):
    script = MockProvider([call("other", task="Go."), "Done."])
    return agent(tools=[SubAgentTool(spec)], provider=script)


@pytest.mark.parametrize("is_by_provider", [False, True])
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize(
    "reach", [by_fallback, by_set_model, by_a_hook, by_a_hand_off, by_a_sub_agent]
)
async def test_a_key_goes_to_no_second_host_of_its_cloud(reach, cloud, is_by_provider):
    first, second, transport = CLOUDS[cloud]("one"), CLOUDS[cloud]("two"), Unplugged()
    options = {"provider": ProviderRegistry.default(transport=transport)}
    options["retry"] = RetryConfig(max_retries=0)
    key = {first.provider: KEY} if is_by_provider else KEY
    agent = partial(Agent, first, api_key=key, **options)

    for made in agent(), reach(agent, second, AgentSpec(second, name="other", **options)):
        with suppress(NetworkError):
            await made.run("Go.")

    sent = {(urlsplit(it.url).netloc, KEY in f"{it.url} {it.headers}") for it in transport.requests}
    hosts = [urlsplit(model.base_url).netloc for model in (first, second)]
    assert sent == {(hosts[0], True), (hosts[1], False)}
