site_name: yoagent
site_description: One small agent loop over seven LLM wire protocols, with no vendor SDK.
use_directory_urls: false # so that site/ can be read from the disk, though without search

nav:
  - Home: index.md
  - Start:
      - first-steps.md
      - examples.md
      - The command: command.md
      - In your editor: editors.md
      - In the browser: serve.md
  - Agents:
      - agent.md
      - specs.md
      - tools.md
      - server-tools.md
      - media.md
      - approval.md
      - long-runs.md
      - bulk.md
      - rate-limits.md
      - sessions.md
      - stores.md
      - partial-output.md
      - testing.md
      - cassettes.md
  - Models:
      - models.md
      - providers.md
      - local-model.md
  - Toolkits:
      - coding-tools.md
      - openapi.md
      - mcp.md
      - tool-search.md
      - skills.md
      - sub-agents.md
  - Extending:
      - extensions.md
      - protocols.md
      - guards.md
      - telemetry.md
  - Platforms:
      - web.md
      - windows.md
      - webassembly.md
      - temporal.md
  - Project:
      - architecture.md
      - performance.md
      - benchmarks.md
      - rust.md
      - changelog.md
      - contributing.md
  - API reference:
      - api.md # scripts/_site.py adds a page for each public module

not_in_nav: /source/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/_site.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, examples, src]

theme:
  name: material
  font: false # the default fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            line_length: 72
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
