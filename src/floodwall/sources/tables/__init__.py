"""CSV, Parquet, Arrow and JSON, in each dialect."""
