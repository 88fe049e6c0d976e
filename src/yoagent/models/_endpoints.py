"""The addresses of the three clouds, from keywords or from each cloud's usual variables."""

import os
import re

from yoagent.errors import ConfigError
from yoagent.models._addresses import checked_url

# The first that is set gives the address. Those of Anthropic's SDK are for Claude alone.
CLOUD_VARIABLES = {
    "azure": ("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE", "AZURE_OPENAI_ENDPOINT"),
    "vertex": ("ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
    # AWS's own is first, as a gateway that was set up for Anthropic's SDK may lack Converse.
    "bedrock": (
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_ENDPOINT_URL",
    ),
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


def foundry_url() -> str | None:
    """Where the variables of Anthropic's SDK put Claude on Azure, if they are set."""
    if value := _variable("ANTHROPIC_FOUNDRY_BASE_URL"):
        return _gateway_url("ANTHROPIC_FOUNDRY_BASE_URL", value, "/v1")
    if value := _variable("ANTHROPIC_FOUNDRY_RESOURCE"):
        resource = _checked("ANTHROPIC_FOUNDRY_RESOURCE", value, _LABEL)
        return f"https://{resource}.services.ai.azure.com/anthropic/v1"
    return None


def vertex_url(
    project: str | None = None, location: str | None = None, *, is_claude: bool = False
) -> str:
    projects, locations = ["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"], ["GOOGLE_CLOUD_LOCATION"]
    if is_claude:
        projects.append("ANTHROPIC_VERTEX_PROJECT_ID")
        locations.append("CLOUD_ML_REGION")
    project = _setting("Vertex", "project", project, projects, _PROJECT)
    location = _setting("Vertex", "location", location, locations)
    path = f"/v1/projects/{project}/locations/{location}/publishers/google/models"
    if variables := _variables_in_use("vertex", is_claude=is_claude):
        return _gateway_url(variables[0], _variable(variables[0]), path)
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    else:
        host = f"{location}-aiplatform.googleapis.com"
    return f"https://{host}{path}"


def bedrock_url(region: str | None = None, *, is_claude: bool = False) -> str:
    if variables := _variables_in_use("bedrock", is_claude=is_claude):
        checked_url(variables[0], url := _variable(variables[0]))
        return url
    region = _setting("Bedrock", "region", region, ["AWS_REGION", "AWS_DEFAULT_REGION"])
    service = "bedrock-runtime-fips" if _is_on("AWS_USE_FIPS_ENDPOINT") else "bedrock-runtime"
    is_china = region.startswith("cn-")
    if _is_on("AWS_USE_DUALSTACK_ENDPOINT"):
        domain = "api.amazonwebservices.com.cn" if is_china else "api.aws"
    else:
        domain = "amazonaws.com.cn" if is_china else "amazonaws.com"
    return f"https://{service}.{region}.{domain}"


def checked_region(region: str) -> str:
    return _checked("`region`", region, _LABEL)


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


def _variables_in_use(cloud: str, *, is_claude: bool) -> list[str]:
    """Those of the cloud's variables that are set, and that apply to the model."""
    names = [name for name in CLOUD_VARIABLES[cloud] if _variable(name)]
    if not is_claude:
        names = [name for name in names if not name.startswith("ANTHROPIC_")]
    if _is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"):
        names = [name for name in names if not name.startswith("AWS_")]
    return names


def _gateway_url(variable: str, value: str, path: str) -> str:
    """`path` starts with `/v1`, which the variable may have too."""
    gateway = checked_url(variable, value)
    return gateway._replace(path=gateway.path.rstrip("/").removesuffix("/v1") + path).geturl()


def _setting(
    cloud: str, keyword: str, given: str | None, variables: list[str], form: str = _LABEL
) -> str:
    if given is not None:
        return _checked(f"`{keyword}`", given, form)
    for name in variables:
        if value := _variable(name):
            return _checked(name, value, form)
    raise _missing(cloud, keyword, variables[0])


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_on(name: str) -> bool:
    return _variable(name).lower() == "true"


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
