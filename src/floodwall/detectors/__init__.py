"""One file a model. See `shared.contract` for what such a file holds."""
