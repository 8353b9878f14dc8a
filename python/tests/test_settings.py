"""Keywords follow the command's flags, and messages speak of keywords."""

import inspect
import os
import runpy
import subprocess
import sys
from pathlib import Path

import djcane
import numpy as np
import pandas as pd
import pytest

WRITER = Path(__file__).parents[1] / "write_settings.py"
TRIANGLE = [(0, 1), (1, 2), (2, 0), (1, 0)]


def test_the_generated_settings_are_current():
    writer = runpy.run_path(str(WRITER))
    advice = "stale: pip install . && python -I python/write_settings.py"
    assert writer["TARGET"].read_text() == writer["source"](), advice


def test_every_command_is_here_with_every_flag_and_its_help():
    from djcane._keywords import commands

    for command, keywords in commands().items():
        name = "import_" if command == "import" else command
        function = getattr(djcane, name, None) or getattr(djcane.Run, name)
        assert set(keywords) <= set(inspect.signature(function).parameters), command
    assert "walk_length: Nodes in a walk" in djcane.run.__doc__
    assert " --" not in djcane.run.__doc__


def test_mypy_catches_a_wrong_setting(tmp_path):
    calls = [
        "djcane.run('data', num_walks=3, walk='node2vec', memory='1GiB').similar(1, by='content')",
        "djcane.run('data', num_walk=3)",
        "djcane.embed('data', dimensions='many')",
        "djcane.evaluate('data', walk='nodetovec')",
    ]
    (tmp_path / "use.py").write_text("\n".join(["import djcane", *calls]))
    # Without the installed libraries, which take long to read, but with the package's source.
    checker = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent"]
    checked = subprocess.run(
        [*checker, "use.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(WRITER.parent)},
        capture_output=True,
        text=True,
    )
    errors = [line.split(":")[1] for line in checked.stdout.splitlines() if ": error:" in line]
    assert errors == ["3", "4", "5"], checked.stdout


def test_false_overrides_a_pipeline_s_true(tmp_path):
    pipeline = tmp_path / "directed.toml"
    pipeline.write_text("[inputs]\ndirected = true\n")
    for directed, edges in ((None, 4), (True, 4), (False, 3), (np.False_, 3)):
        run = djcane.embed(TRIANGLE, pipeline=pipeline, directed=directed, dimensions=4)
        assert run.imported["edges"] == edges


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_ratio": 2}, "'train_ratio' takes a share"),
        ({"num_walks": "many"}, "invalid value 'many' for 'num_walks'"),
        ({"walk": "other"}, "for 'walk'.*\n.*deepwalk"),
        ({"memory": "1MiB"}, "'memory'"),
        ({"seed": [1, 2]}, "'seed' takes one value"),
        ({"directed": "no"}, "'directed' takes True or False"),
        ({"features": pd.DataFrame({"x": [0.5, np.inf, 1.5]})}, "^'features', row 1: "),
        ({"labels": {"a": 1, "b": 2}}, "labels"),
        ({"labels": [1, "a", 2]}, "'labels' can't be read"),
    ],
)
def test_errors_name_keywords(settings, message):
    with pytest.raises(ValueError, match=message) as raised:
        djcane.run(TRIANGLE, **settings)
    assert not any(part in str(raised.value) for part in ("--", "djcane-", ".parquet"))


def test_notes_name_keywords(capfd):
    edges = pd.DataFrame(TRIANGLE, columns=["source", "target"]).assign(count=2)
    djcane.embed(edges, dimensions=4)
    notes = capfd.readouterr().err
    assert "'weight_column'" in notes
    assert "edges-0" not in notes
