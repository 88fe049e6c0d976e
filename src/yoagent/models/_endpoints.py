"""The addresses of the three clouds, from keywords or from each cloud's usual variables."""

import os
import re

from yoagent.errors import ConfigError
from yoagent.models._addresses import checked_url

CLOUD_VARIABLES = {
    "azure": "AZURE_OPENAI_ENDPOINT",
    "vertex": "GOOGLE_VERTEX_BASE_URL",
    "bedrock": "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
}

# These go into a host or a path, where a stray dot or slash would send the key elsewhere.
_LABEL = r"[a-z0-9]([a-z0-9-]{0,62}[a-z0-9])?"
_PROJECT = rf"(({_LABEL}\.)+{_LABEL}:)?{_LABEL}"  # older projects are scoped by a domain


def azure_url(resource: str | None = None) -> str:
    if resource is not None:
        return f"https://{_checked('`resource`', resource, _LABEL)}.openai.azure.com"
    if not (url := _variable("AZURE_OPENAI_ENDPOINT")):
        raise _missing("Azure", "resource", "AZURE_OPENAI_ENDPOINT")
    checked_url("AZURE_OPENAI_ENDPOINT", url)
    return url


def vertex_url(
    project: str | None = None, location: str | None = None, *, is_claude: bool = False
) -> str:
    variables = ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
    project = _setting("Vertex", "project", project, variables, _PROJECT)
    location = _setting("Vertex", "location", location, ("GOOGLE_CLOUD_LOCATION",))
    path = f"/v1/projects/{project}/locations/{location}/publishers/google/models"
    has_own_gateway = is_claude and _variable("ANTHROPIC_VERTEX_BASE_URL")
    variable = "ANTHROPIC_VERTEX_BASE_URL" if has_own_gateway else "GOOGLE_VERTEX_BASE_URL"
    if value := _variable(variable):
        gateway = checked_url(variable, value)
        return gateway._replace(path=gateway.path.rstrip("/").removesuffix("/v1") + path).geturl()
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    else:
        host = f"{location}-aiplatform.googleapis.com"
    return f"https://{host}{path}"


def bedrock_url(region: str | None = None) -> str:
    if region is None and (url := _variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")):
        checked_url("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url)
        return url
    region = _setting("Bedrock", "region", region, ("AWS_REGION", "AWS_DEFAULT_REGION"))
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    return f"https://bedrock-runtime.{region}.{domain}"


def claude_url(cloud: str, base_url: str, resource: str | None) -> str:
    """Where Azure or Vertex serves Claude, given where it serves its own models."""
    if cloud == "vertex":
        return base_url.replace("/publishers/google/", "/publishers/anthropic/")
    if resource is not None and base_url == azure_url(resource):
        base_url = base_url.replace(".openai.azure.com", ".services.ai.azure.com")
    address, _, query = base_url.strip().partition("?")
    root = re.sub(r"(?<!/)/(openai|anthropic|api/projects)(/.*)?$", "", address.rstrip("/"))
    kept = "&".join(pair for pair in query.split("&") if not pair.startswith("api-version="))
    return f"{root}/anthropic/v1" + (f"?{kept}" if kept else "")


def _setting(
    cloud: str, keyword: str, given: str | None, variables: tuple[str, ...], form: str = _LABEL
) -> str:
    if given is not None:
        return _checked(f"`{keyword}`", given, form)
    for name in variables:
        if value := _variable(name):
            return _checked(name, value, form)
    raise _missing(cloud, keyword, variables[0])


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _checked(source: str, value: str, form: str) -> str:
    if not re.fullmatch(form, name := value.strip().lower()):
        # The value is not quoted: a key pasted into the wrong place would be shown.
        raise ConfigError(
            f"{source} must be a name of letters, digits and hyphens. "
            "For a whole address, pass `base_url`."
        )
    return name


def _missing(cloud: str, keyword: str, variable: str) -> ConfigError:
    return ConfigError(
        f"No {keyword} for {cloud}. Set {variable}, or pass `{keyword}` or `base_url`."
    )
