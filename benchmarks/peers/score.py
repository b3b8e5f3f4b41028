"""score.py FOREST INPUT OUTPUT: pandas and the forest on every core, writing what `floodwall score` writes."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

folder, source, output = map(Path, sys.argv[1:])
features = [f" {title}" for title in json.loads((folder / "features.json").read_text()).values()]
carried = [" Source IP", " Source Port", " Destination IP", " Destination Port", " Protocol", " Timestamp"]
forest = pickle.loads((folder / "forest.pkl").read_bytes()).set_params(n_jobs=-1)

rows = pd.read_csv(source, usecols=features + carried, dtype=dict.fromkeys(features, np.float32))
scores = forest.predict_proba(rows[features].to_numpy())[:, 1]
verdicts = rows[carried].assign(score=scores, verdict=np.where(scores > 0.5, "attack", "benign"))
if output.suffix == ".csv":
    verdicts.to_csv(output)
else:
    verdicts.to_parquet(output)
