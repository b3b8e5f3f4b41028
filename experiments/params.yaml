# The experiments read experiments/data: `make papers DATA=PATH` links it. docs/results.md gives its layout.
seed: 0
# Shares of the published row counts and training lengths, for a trial run. 1 is the real thing.
rows: 1
training: 1
# Changes to the root params.yaml for the runs of Floodwall's own recipe, by section.
overrides: {}
