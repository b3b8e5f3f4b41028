# `make papers` and `make studies` run these.
vars:
  - run: env PATH=".floodwall/env/bin:.venv/bin:$PATH" python -m experiments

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
        - build/experiments/${item}.json

  papers:
    wdir: ..
    cmd: ${run} report
    deps: [build/experiments, experiments/report.py, src/floodwall/reports]
    outs: [reports/papers.html, reports/papers.json, reports/papers.md]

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
    outs: [reports/studies.json, reports/studies.md]
