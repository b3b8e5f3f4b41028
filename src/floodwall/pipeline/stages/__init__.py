"""One module a DVC stage, each with a `run(workspace, ...)`. dvc.yaml says how they connect."""
