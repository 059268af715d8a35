# Build the manual into site/ with: tox -e docs
site_name: qgt
use_directory_urls: false
exclude_docs: |
  site/
  *.py
hooks: [docs/site/api_pages.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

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
          paths: [., backends, conformance, plugins]
          options:
            filters: public
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false
            merge_init_into_class: true
            docstring_options: { warn_missing_types: false }

nav:
  - index.md
  - tutorial.md
  - python.md
  - Guides:
      - text.md
      - images.md
      - series.md
      - molecules.md
      - pretrained.md
      - own-circuit.md
      - hardware.md
  - Using qgt:
      - configuration.md
      - data.md
      - tables.md
      - tasks.md
      - training.md
      - metrics.md
      - audit.md
      - studies.md
      - controls.md
      - noise.md
      - backends.md
      - journal.md
      - resources.md
      - hardware-costs.md
      - torch.md
      - wide-circuits.md
      - gpu.md
      - limits.md
      - formats.md
  - Models:
      - components.md
      - linear-algebra.md
      - search.md
      - rivals.md
  - Results:
      - claims.md
      - paper.md
      - performance.md
  - Extending qgt:
      - architecture.md
      - circuits.md
      - plugins.md
      - conformance.md
  - Reference:
      - glossary.md
      - gates.md
