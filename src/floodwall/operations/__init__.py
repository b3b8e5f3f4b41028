"""What the Prefect flows and `floodwall serve` need around them: servers, packaging and notifications."""
