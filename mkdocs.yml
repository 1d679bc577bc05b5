site_name: rankmap
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - index.md
  - Guide:
      - choosing.md
      - local-maps.md
      - learning-an-operator.md
      - frames.md
      - gaps.md
      - defaults.md
      - large-data.md
      - command-line.md
      - reports.md
      - examples.md
  - Reference:
      - files.md
      - tables.md
      - model-format.md
      - operators.md
      - tomography.md
      - networks.md
      - api.md
  - Background:
      - mathematics.md
      - benchmarks.md
      - architecture.md

validation:
  anchors: warn
  omitted_files: warn

markdown_extensions: [pymdownx.highlight, pymdownx.superfences]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: false
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
