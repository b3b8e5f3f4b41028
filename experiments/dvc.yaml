# `make papers`, `make studies` and `make generator` run these. Their outputs are not cached, or `dvc pull` would ask for them
# in a checkout that never ran them.
vars:
  - run: env PATH="$DVC_ROOT/.floodwall/env/bin:$DVC_ROOT/.venv/bin:$PATH" python -m experiments

stages:
  paper:
    foreach: [paper_a, paper_b, paper_c, debiasing]
    do:
      wdir: ..
      cmd: ${run} ${item}
      deps:
        - experiments/data/flows
        - experiments/params.yaml
        - experiments/${item}.py
        - experiments/lab.py
        - experiments/as_published.py
        - params.yaml
        - src/floodwall
      outs:
        - build/experiments/${item}.json:
            cache: false

  papers:
    wdir: ..
    cmd: ${run} report
    deps: [build/experiments, experiments/report.py, src/floodwall/reports]
    outs:
      - reports/papers.html: {cache: false}
      - reports/papers.json: {cache: false}
      - reports/papers.md: {cache: false}

  studies:
    wdir: ..
    cmd: ${run} studies
    deps:
      - experiments/data/flows
      - experiments/data/captures/benign
      - experiments/params.yaml
      - experiments/studies.py
      - experiments/as_published.py
      - experiments/lab.py
      - params.yaml
      - src/floodwall
    outs:
      - reports/studies.json: {cache: false}
      - reports/studies.md: {cache: false}

  generator:
    wdir: ..
    cmd: ${run} generator
    deps:
      - experiments/data/flows/cicddos2019
      - experiments/generator.py
      - experiments/learned_attacker.py
      - experiments/lab.py
      - params.yaml
      - src/floodwall
    outs:
      - reports/generator.md: {cache: false}
