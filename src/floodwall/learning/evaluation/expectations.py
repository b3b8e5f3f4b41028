"""Checking a table against a Great Expectations suite, plus the schema's bounds."""

import warnings
from pathlib import Path
from typing import Any

import great_expectations as gx
import polars as pl
from great_expectations.data_context.types.base import ProgressBarsConfig

from floodwall.learning.evaluation.findings import Finding, Validation
from floodwall.records.columns import columns_of
from floodwall.records.schema import COLUMNS, CORE
from floodwall.support.errors import InputError
from floodwall.support.files import read_json


def _suite(path: Path, frame: pl.DataFrame) -> Any:
    try:
        suite = gx.ExpectationSuite(**(written := read_json(path)))
        if len(suite.expectations) != len(written["expectations"]):
            raise ValueError("it repeats an expectation or names an unknown one")
    except Exception as error:  # the library raises many kinds
        raise InputError(f"{path} is not a Great Expectations suite: {' '.join(str(error).split())[:300]}") from error
    lacking = set(CORE) - set(frame.columns)  # as exports do
    named = ("column", "column_A", "column_B")
    suite.expectations = [one for one in suite.expectations if not lacking & {getattr(one, key, "") for key in named}]
    for name in columns_of(frame):
        low, high = COLUMNS[name].bounds
        # A range check passes NaN, so each column needs both.
        suite.expectations.append(gx.expectations.ExpectColumnValuesToNotBeNull(column=name))
        suite.expectations.append(
            gx.expectations.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
        )
    return suite


def _finding(result: Any) -> Finding:
    config, outcome = result.expectation_config, result.result
    arguments = {key: value for key, value in config.kwargs.items() if key != "batch_id"}
    column = " and ".join(str(arguments.pop(key)) for key in ("column", "column_A", "column_B") if key in arguments)
    if "unexpected_count" in outcome:
        seen = f"{outcome['unexpected_count']:,} of {outcome['element_count']:,} rows break it"
    else:
        seen = f"found {outcome['observed_value']}" if "observed_value" in outcome else "it could not be evaluated"
    rule = f"{config.type}({', '.join(f'{key}={value}' for key, value in arguments.items())})"
    return Finding(column or "the table", rule, seen, config.description or "", config.severity.value == "critical")


def check(frame: pl.DataFrame, suite_path: Path) -> Validation:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    definition = (
        context.data_sources.add_pandas("records")
        .add_dataframe_asset("records")
        .add_batch_definition_whole_dataframe("all")
    )
    suite = _suite(suite_path, frame)
    widened = frame.cast({pl.Float32: pl.Float64})  # the library checks any narrower number in a Python loop
    with warnings.catch_warnings(action="ignore"):
        results = definition.get_batch({"dataframe": widened.to_pandas()}).validate(suite).results
    failed = sorted(_finding(result) for result in results if not result.success)
    return Validation(frame.height, len(results), failed)
