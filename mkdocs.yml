site_name: pinntk
site_dir: .site_cache
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, filters: ["!^_"]}
nav:
  - index.md
  - installation.md
  - Tutorials: [tutorials/pytorch.md, tutorials/failure.md, tutorials/inverse.md, tutorials/spectra.md, tutorials/batch.md]
  - A PINN that you already have: [own/model.md, own/deepxde.md, own/residuals.md, own/monitor.md]
  - Understand: [primer.md, gallery.md, findings.md, cure.md, forecast.md]
  - State a study: [study-file.md, architectures.md, shapes.md, interfaces.md, integrals.md, training.md, data.md]
  - Reference: [results.md, trained-model.md, sweeps.md, python.md, api.md]
  - Methods: [mathematics.md, large-problems.md, gaussian-processes.md, paper.md, performance.md]
  - code.md
