project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap
    grid: { body-width: 1000px }
    # MathML needs no script from the network, so the site reads offline.
    html-math-method: mathml

website:
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - { section: The map, contents: som/*.ipynb }
      - { section: Continual learning, contents: continual/*.ipynb }
      - { section: Control, contents: soc/*.ipynb }
      - { section: The lab, contents: lab/*.ipynb }
      - { section: Experiments, contents: experiments/*.ipynb }
      - 00_base.ipynb
      - benchmarks.ipynb
      - api.ipynb

metadata-files: [nbdev.yml]
