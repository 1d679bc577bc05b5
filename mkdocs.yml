site_name: rankmap
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - Overview: index.md
  - Get started:
      - choosing.md
      - Coming from PCA, Ridge, BM3D…: coming-from.md
      - command-line.md
      - examples.md
  - Restore images:
      - Photographs and volumes of any size: local-maps.md
      - Blur, masks and other operators: operators.md
  - Fit tables and fields:
      - Data frames and xarray: frames.md
      - gaps.md
  - Learn an operator:
      - An SVD and an inverse from pairs: learning-an-operator.md
      - tomography.md
  - Judge a model:
      - reports.md
      - Defaults, error bars and accuracy: defaults.md
  - Read data, large or small:
      - Arrays and images: files.md
      - CSV, Excel and Parquet: tables.md
      - Streams, Dask and GPUs: large-data.md
  - Reference:
      - api.md
      - model-format.md
      - benchmarks.md
  - How it works:
      - mathematics.md
      - networks.md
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
