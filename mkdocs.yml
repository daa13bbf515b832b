site_name: GeoMoE
site_description: Predict labels, numbers and links on graphs, and measure their curvature.
use_directory_urls: false  # The built site then also works when it is opened from disk.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [src, CHANGELOG.md, CONTRIBUTING.md]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The default fonts come from the network.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - admonition
  - def_list
  - tables
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - autorefs
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false  # Keyword arguments are documented one by one.
            docstring_section_style: list
            extensions: [docs/hooks.py:ExampleSections]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
  - Guides:
      - For analysts:
          - guides/labels.md
          - guides/tables.md
          - guides/graphs.md
          - guides/links.md
          - guides/explanations.md
          - guides/tuning.md
          - guides/scikit-learn.md
      - For engineers:
          - guides/deployment.md
          - guides/live.md
          - guides/retraining.md
          - guides/scale.md
      - For researchers:
          - guides/layers.md
          - guides/baselines.md
      - For network scientists:
          - guides/curvature.md
          - guides/communities.md
          - guides/changes.md
          - guides/embedding.md
          - guides/graphriccicurvature.md
  - Concepts:
      - concepts/overview.md
      - concepts/method.md
      - concepts/ensemble.md
      - concepts/labels.md
      - concepts/linked-tables.md
      - concepts/graphs.md
      - concepts/links.md
      - concepts/explanations.md
      - concepts/exact-curvature.md
      - concepts/embedding.md
      - concepts/baselines.md
  - Benchmarks:
      - Overview: benchmarks/index.md
      - benchmarks/nodes.md
      - benchmarks/linked.md
      - benchmarks/graphs.md
      - benchmarks/paper.md
      - benchmarks/baselines.md
      - benchmarks/links.md
      - benchmarks/explanations.md
      - benchmarks/curvature.md
      - benchmarks/embedding.md
      - benchmarks/speed.md
      - benchmarks/live.md
      - benchmarks/retraining.md
      - benchmarks/scale.md
  - Reference:
      - reference.md
      - settings.md
      - files.md
      - databases.md
      - features.md
      - saved-runs.md
      - Python API:
          - api/estimators.md
          - api/live.md
          - api/embedding.md
          - api/curvature.md
          - api/models.md
          - api/layers.md
          - api/manifolds.md
          - api/baselines.md
          - api/transforms.md
          - api/utilities.md
  - Development:
      - contributing.md
      - architecture.md
      - changelog.md
