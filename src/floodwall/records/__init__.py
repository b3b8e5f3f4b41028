"""What a flow and a record are: the schema, its identities, normalisation and addresses."""
