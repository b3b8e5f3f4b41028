# The pipeline. Settings are in params.yaml; the Prefect training flow runs these same stages.
vars:
  # Finds Floodwall even when its environment is not activated, and from an experiment's temporary folder.
  - stage: exec env PATH="$DVC_ROOT/.floodwall/env/bin:$DVC_ROOT/.venv/bin:$PATH" floodwall stage

stages:
  # Links each stage's code, and any data in linked folders, under build/survey, where DVC can see them change.
  survey:
    cmd: ${stage} survey
    always_changed: true
    outs:
      - build/survey: {cache: false, persist: true}

  simulate:
    cmd: ${stage} simulate
    deps: [build/survey/simulate]
    params: [seed, simulate]
    outs: [build/simulated]

  ingest:
    cmd: ${stage} ingest
    deps: [build/survey/ingest, build/survey/linked, "${data.source}"]
    params: [seed, data, simulate, threshold.target_fpr, context.scenarios]
    outs:
      - build/ingested
      - build/recorded: {cache: false} # it has addresses, which `dvc push` must not send

  validate:
    cmd: ${stage} validate ingested
    deps: [build/survey/validate, build/ingested, expectations/ingested.json]
    params: [threshold.target_fpr]
    outs: [build/validated/ingested.json]

  select:
    cmd: ${stage} select
    deps: [build/survey/select, build/ingested, build/validated/ingested.json]
    params: [seed, select]
    outs: [build/selected.json]

  generate:
    cmd: ${stage} generate
    deps: [build/survey/generate, build/ingested, build/validated/ingested.json]
    params: [seed, generate]
    outs: [build/generated]

  hybrid:
    cmd: ${stage} hybrid
    deps: [build/survey/hybrid, build/ingested, build/selected.json, build/generated]
    params: [seed, hybrid]
    outs: [build/hybrid.parquet]

  validate_synthetic:
    cmd: ${stage} validate synthetic
    deps:
      - build/survey/validate
      - build/generated
      - build/hybrid.parquet
      - expectations/generated.json
      - expectations/hybrid.json
    outs: [build/validated/synthetic.json]

  train:
    foreach: ${detectors}
    do:
      cmd: ${stage} train ${key}
      deps:
        - build/survey/train-${key}
        - build/ingested
        - build/selected.json
        - build/hybrid.parquet
        - build/validated/synthetic.json
      params: [seed, "detectors.${key}"]
      outs: ["build/models/${key}"]

  baseline:
    cmd: ${stage} train baseline
    deps: [build/survey/baseline, build/ingested, build/selected.json]
    params: [seed, baseline]
    outs: [build/models/baseline]

  # The same recipe in one stage, for the second record model, which reads each record's context.
  context:
    cmd: ${stage} context
    deps: [build/survey/context, build/recorded, expectations/context.json]
    params: [seed, context, generate, threshold, evaluate]
    outs: [build/context]

  victim:
    cmd: ${stage} victim
    deps: [build/survey/victim, build/recorded]
    params: [seed, victim, gate.scenarios]
    outs: [build/victim]

  evaluate:
    cmd: ${stage} evaluate
    deps: [build/survey/evaluate, build/ingested, build/selected.json, build/generated, build/models]
    params: [seed, detectors, threshold, evaluate]
    outs: [build/evaluated.json]

  gate:
    cmd: ${stage} gate
    deps:
      - build/survey/gate
      - build/ingested
      - build/selected.json
      - build/generated
      - build/models
      - build/evaluated.json
      - build/context
      - build/victim
    params: [seed, threshold, evaluate, gate]
    outs: [build/gated]

  # The registry is no output, so no run can delete the champion or undo a rollback. An experiment leaves it alone.
  promote:
    cmd: ${stage} promote
    deps: [build/survey/promote, build/evaluated.json, build/gated, build/context, build/victim]
    params: [promote]
    outs:
      - build/decision.json: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}

  package:
    cmd: ${stage} package
    deps: [build/survey/package, build/decision.json, serving]
    params: [serve]
    outs:
      - build/package.json: {cache: false}

  # What only the report shows comes after promotion.
  controls:
    cmd: ${stage} controls
    deps: [build/survey/controls, build/hybrid.parquet, build/gated/verdict.json]
    params: [controls]
    outs: [build/controls.json]

  report:
    cmd: ${stage} report
    deps:
      - build/survey/report
      - build/ingested
      - build/validated
      - build/generated
      - build/evaluated.json
      - build/gated
      - build/controls.json
    params: [seed, network]
    outs:
      - reports/index.html
      - reports/plots: {cache: false}

  # Fails the run if the winner failed a gate.
  conclude:
    cmd: ${stage} conclude
    deps: [build/gated/verdict.json, build/decision.json, build/package.json, reports/index.html]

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
