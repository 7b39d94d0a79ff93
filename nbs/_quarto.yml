project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    # MathML needs no script from the network, so the site reads offline.
    html-math-method: mathml
  commonmark: default

website:
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1

metadata-files: [nbdev.yml, sidebar.yml]
