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
      - { section: The map, contents: som/0*.ipynb }
      - { section: Continual learning, contents: continual/0*.ipynb }
      - { section: Control, contents: soc/0*.ipynb }
      - { section: Results, contents: experiments/*.ipynb }
      - section: Reference
        contents: [api.ipynb, lab/cli.ipynb, lab/settings.ipynb, benchmarks.ipynb]
      - section: Inside the package
        contents:
          - { section: Shared parts, contents: base/*.ipynb }
          - { section: The map's engine, contents: som/engine/*.ipynb }
          - { section: Plots of maps, contents: som/plotting/*.ipynb }
          - { section: Data and evaluation, contents: continual/data/*.ipynb }
          - { section: The networks, contents: continual/learners/*.ipynb }
          - { section: Their fast steps, contents: continual/fast/*.ipynb }
          - { section: SubspaceMap's parts, contents: continual/subspace/*.ipynb }
          - { section: Plots of learners, contents: continual/plotting/*.ipynb }
          - { section: SOC's engine, contents: soc/engine/*.ipynb }
          - { section: Plots of agents, contents: soc/plotting/*.ipynb }
          - { section: Running experiments, contents: lab/running/*.ipynb }
          - { section: Runs and claims, contents: lab/studies/*.ipynb }
          - { section: Peers, contents: lab/peers/*.ipynb }
          - lab/reproduction.ipynb
          - lab/claims.ipynb
          - lab/report.ipynb

metadata-files: [nbdev.yml]
