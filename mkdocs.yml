site_name: manifoldkit
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # Signatures that attrs writes exist only at run time.
            force_inspection: true
            merge_init_into_class: true
            filters: ["!^_"]
            show_bases: false
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials:
      - tutorials/solver.md
      - tutorials/criterion.md
      - tutorials/manifold.md
      - tutorials/stepper.md
      - tutorials/stepsize.md
      - tutorials/direction.md
      - problems.md
      - pymanopt.md
      - comparison.md
  - Applications:
      - quotient.md
      - precoding.md
      - phases.md
      - components.md
      - ica.md
      - deconvolution.md
      - averaging.md
      - retrieval.md
      - packings.md
      - recovery.md
      - neural.md
      - estimators.md
  - At scale:
      - command.md
      - files.md
      - scaling.md
      - cluster.md
  - Reference:
      - manifolds.md
      - checks.md
      - mathematics.md
      - api.md
      - benchmarks.md
