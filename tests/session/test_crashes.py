import json
import subprocess
import sys
from pathlib import Path


def test_a_killed_agent_loses_nothing_repeats_nothing_and_resumes():
    script = Path(__file__).parents[2] / "benchmarks/crashes.py"
    done = subprocess.run([sys.executable, script, "--kills", "10"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tally = json.loads(done.stdout)
    assert tally["kills"] == 10 and tally["messages seen"] > 10 and tally["tool runs"] > 10
