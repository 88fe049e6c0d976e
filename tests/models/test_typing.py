import subprocess
import sys
from pathlib import Path

PROGRAM = """\
from yoagent import ModelConfig, OpenAiCompat

model = ModelConfig.local("http://127.0.0.1:8000/v1", "my-finetune")
model.compat.inline_think_tags = True
ModelConfig.claude_sonnet_5().compat.bearer_auth = True
ModelConfig(id="m", api=model.api, provider="p", base_url="", compat=OpenAiCompat())
model.compat.inline_think_tag = True  # type: ignore[union-attr]
model.compat = OpenAiCompat(supports_store=True)
model.compat = None
model.compat = "openai"  # type: ignore[assignment]
"""


def test_strict_mypy_accepts_compat_flags_and_catches_mistakes(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)  # strict mode reports an ignore that hides nothing
    command = [sys.executable, "-m", "mypy", "--strict", program]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
