"""The real JavaScript clients, against two workers. `scripts/test-web` installs and runs them."""

import os
import subprocess
from pathlib import Path

import pytest

from support.chat_client import workers

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_WEB"), reason="run scripts/test-web")

CLIENTS = Path(__file__).with_name("clients")


@pytest.mark.parametrize("client", ["ai-sdk", "ag-ui"])
def test_the_client_ends_with_the_right_messages(client, tmp_path):
    with workers(2, str(tmp_path / "chats.db"), tmp_path) as started:
        shop = {"SHOP_URLS": " ".join(it.url for it in started), "SHOP_FOLDER": str(tmp_path)}
        command = ["node", "--test-reporter=spec", CLIENTS / f"{client}.test.mjs"]
        done = subprocess.run(
            command, env=os.environ | shop, capture_output=True, text=True, timeout=120
        )
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and "fail 0" in done.stdout and "pass 0" not in done.stdout
