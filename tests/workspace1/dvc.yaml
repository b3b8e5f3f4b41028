# The pipeline. Settings are in params.yaml; the Prefect training flow runs these same stages.
vars:
  # Finds Floodwall even when its environment is not activated.
  - stage: env PATH=".floodwall/env/bin:.venv/bin:$PATH" floodwall stage
  # In a workspace made by `floodwall init`, this is a link to the installed package.
  - code: src/floodwall

stages:
  simulate:
    cmd: ${stage} simulate
    deps:
      - ${code}/stages/simulate.py
      - ${code}/simulation
      - ${code}/traffic/meter.py
      - ${code}/traffic/flows.py
      - ${code}/traffic/normalise.py
    params: [seed, simulate]
    outs: [build/simulated]

  ingest:
    cmd: ${stage} ingest
    deps:
      - ${data.source}
      - ${code}/stages/ingest.py
      - ${code}/operations/ingesting.py
      - ${code}/traffic
      - ${code}/incidents
    params: [data]
    outs: [build/ingested, build/windows.parquet]

  validate:
    cmd: ${stage} validate ingested
    deps:
      - build/ingested
      - expectations/ingested.json
      - ${code}/stages/validate.py
      - ${code}/evaluation/expectations.py
    params: [threshold.target_fpr]
    outs: [build/validated/ingested.json]

  select:
    cmd: ${stage} select
    deps:
      - build/ingested
      - build/validated/ingested.json
      - ${code}/stages/select.py
      - ${code}/features/selection.py
    params: [seed, select]
    outs: [build/selected.json]

  generate:
    cmd: ${stage} generate
    deps:
      - build/ingested
      - build/validated/ingested.json
      - ${code}/stages/generate.py
      - ${code}/synthesis
      - ${code}/debiasing.py
      - ${code}/training.py
      - ${code}/traffic/identities.py
    params: [seed, generate]
    outs: [build/generated]

  hybrid:
    cmd: ${stage} hybrid
    deps:
      - build/ingested
      - build/selected.json
      - build/generated
      - ${code}/stages/hybrid.py
      - ${code}/recipe.py
      - ${code}/evasion
      - ${code}/detectors/boosted.py
    params: [seed, hybrid]
    outs: [build/hybrid.parquet]

  validate_synthetic:
    cmd: ${stage} validate synthetic
    deps:
      - build/generated
      - build/hybrid.parquet
      - expectations/generated.json
      - expectations/hybrid.json
      - ${code}/stages/validate.py
      - ${code}/evaluation/expectations.py
    outs: [build/validated/synthetic.json]

  train:
    foreach: ${detectors}
    do:
      cmd: ${stage} train ${key}
      deps:
        - build/ingested
        - build/selected.json
        - build/hybrid.parquet
        - build/validated/synthetic.json
        - ${code}/stages/train.py
        - ${code}/detectors/${key}.py
        - ${code}/detectors/shared
        - ${code}/features
        - ${code}/training.py
        - ${code}/debiasing.py
      params:
        - seed
        - detectors.${key}
      outs:
        - build/models/${key}

  baseline:
    cmd: ${stage} train baseline
    deps:
      - build/ingested
      - build/selected.json
      - ${code}/stages/train.py
      - ${code}/detectors/forest.py
      - ${code}/detectors/shared
      - ${code}/features
    params: [seed, baseline]
    outs: [build/models/baseline]

  victim:
    cmd: ${stage} victim
    deps:
      - build/windows.parquet
      - ${code}/stages/victim.py
      - ${code}/detectors/shared
      - ${code}/incidents
      - ${code}/simulation
      - ${code}/traffic/meter.py
      - ${code}/traffic/flows.py
    params: [seed, victim]
    outs: [build/victim]

  evaluate:
    cmd: ${stage} evaluate
    deps:
      - build/ingested
      - build/selected.json
      - build/generated
      - build/models
      - ${code}/stages/evaluate.py
      - ${code}/evaluation
      - ${code}/evasion
      - ${code}/runtime
    params: [seed, detectors, threshold, evaluate]
    outs: [build/evaluated.json, reports/timings.json]

  gate:
    cmd: ${stage} gate
    deps:
      - build/ingested
      - build/selected.json
      - build/models
      - build/evaluated.json
      - reports/timings.json
      - build/victim
      - ${code}/incidents
      - ${code}/stages/gate.py
      - ${code}/evaluation
      - ${code}/runtime/bundle.py
      - ${code}/monitoring/reference.py
    params: [seed, gate, detect.hold_seconds]
    outs: [build/gated]

  controls:
    cmd: ${stage} controls
    deps:
      - build/hybrid.parquet
      - build/gated/verdict.json
      - ${code}/stages/controls.py
      - ${code}/evaluation/resampling.py
    params: [controls]
    outs: [build/controls.json]

  report:
    cmd: ${stage} report
    deps:
      - build/ingested
      - build/validated
      - build/generated
      - build/evaluated.json
      - build/gated
      - build/controls.json
      - reports/timings.json
      - ${code}/stages/report.py
      - ${code}/reports
      - ${code}/operations/study.py
      - ${code}/evaluation/deployment.py
      - ${code}/evaluation/network.py
      - ${code}/simulation
    params: [seed, network]
    outs: [reports/index.html, reports/plots]

  # The champion itself is no output, so no run can delete it or undo a rollback.
  promote:
    cmd: ${stage} promote
    deps:
      - build/gated
      - reports/index.html
      - ${code}/stages/promote.py
    params: [promote]
    outs:
      - registry/decision.json:
          cache: false
    metrics:
      - reports/metrics.json:
          cache: false

  package:
    cmd: ${stage} package
    deps:
      - registry/decision.json
      - serving
      - ${code}/stages/package.py
      - ${code}/operations/packaging.py
      - ${code}/api
      - ${code}/runtime
      - ${code}/traffic
    params: [serve]
    outs:
      - build/package.json:
          cache: false

plots:
  - Recall against false positives:
      x: fpr
      y:
        reports/plots/roc_winner.csv: recall
        reports/plots/roc_baseline.csv: recall
  - Recall against the budget of the attacker:
      x: queries
      y:
        reports/plots/budget_winner.csv: recall
        reports/plots/budget_baseline.csv: recall
