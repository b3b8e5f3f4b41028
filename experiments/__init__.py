"""The published methods and the generalisation studies, built from the pipeline's parts. See dvc.yaml."""
