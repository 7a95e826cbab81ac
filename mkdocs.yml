site_name: svmtree
site_dir: build/site
use_directory_urls: false # So that the site opens from a folder too.
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
extra_css: [site.css]
watch: [src]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_", "!_$"] # A class's own docstring lists its fitted attributes.
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - How-to:
      - tables.md
      - text.md
      - code-lists.md
      - trust.md
      - decisions.md
      - deploying.md
      - explaining.md
      - tuning.md
      - from-svc.md
      - scaling.md
      - few-labels.md
  - Reference:
      - api.md
      - cli.md
      - formats.md
      - terms.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/business.md
      - benchmarks/text.md
      - benchmarks/code-lists.md
      - benchmarks/many-classes.md
      - benchmarks/trust.md
      - benchmarks/explaining.md
      - benchmarks/deploying.md
      - benchmarks/performance.md
      - benchmarks/scaling.md
      - benchmarks/few-labels.md
      - benchmarks/paper.md
  - Background:
      - method.md
      - paper.md
      - architecture.md
