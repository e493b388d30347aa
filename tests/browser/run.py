"""Runs one scenario on the cluster that CLUSTER describes: run.py MODULE FUNCTION."""

import contextlib
import importlib
import json
import os
import sys

from stage import Stage

module, function = sys.argv[1:]
scenario = getattr(importlib.import_module(f"scenarios.{module}"), function)
with contextlib.ExitStack() as resources:
    stage = Stage(resources, **json.loads(os.environ["CLUSTER"]))
    scenario(stage)
    assert not stage.faults, stage.faults
