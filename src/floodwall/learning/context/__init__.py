"""The record model that also reads what else was reaching each record's destination."""
