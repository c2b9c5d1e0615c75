site_name: hedgerow
site_description: Private boosted trees with guaranteed prediction sets and intervals

theme:
  font: false  # Readers fetch nothing from other hosts.
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

extra_css: [site.css]

markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core, plugins, registry]
          options:
            docstring_style: auto
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/clinical-study.md
      - tutorials/price-model.md
      - tutorials/plugin.md
  - How-to guides:
      - how-to/users.md
      - how-to/budget.md
      - how-to/costs.md
      - how-to/survival.md
      - how-to/linear.md
      - how-to/sets.md
      - how-to/distributions.md
      - how-to/decisions.md
      - how-to/evaluate.md
      - how-to/explain.md
      - how-to/drift.md
      - how-to/scale.md
      - how-to/sites.md
      - how-to/export.md
      - how-to/scikit-learn.md
      - how-to/migrate.md
  - Reference:
      - reference/spec.md
      - reference/conformal.md
      - reference/cli.md
      - reference/api.md
      - reference/tables.md
      - reference/format.md
      - reference/limits.md
      - reference/plugins.md
      - reference/api-plugins.md
      - benchmarks.md
      - reference/glossary.md
  - Explanation:
      - explanation/guarantees.md
      - explanation/sites.md
      - explanation/learners.md
      - explanation/estimates.md
      - explanation/contributing.md
