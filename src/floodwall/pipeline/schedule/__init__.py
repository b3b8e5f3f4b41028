"""Running the pipeline and the drift check unattended, under Prefect."""
