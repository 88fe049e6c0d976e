"""All that is inferred from a model's id. No other module tests an id for a maker or a version.

| Module | Holds | Read |
|---|---|---|
| `ids` | The maker's name for a model, and its family | by the others |
| `rules` | Fields and compat flags by family, whoever serves the model | when a config is made |
| `hosts` | The same for each vendor's server | when a config is made |
| `claude`, `gpt`, `gemini` | What one maker's versions accept | then, and for a request |
| `bedrock` | What each family accepts over Converse | for a request |

A quirk that a user may need to switch is a compat flag, which a rule sets.
Limits and prices are data, in `catalog.json`.
"""
