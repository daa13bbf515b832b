import os
import re
import shutil
import subprocess

import pytest


@pytest.fixture
def render(tmp_path):
    """A function that returns a page's elements, without scripts, after Chromium has run it."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        if os.environ.get("CI"):
            pytest.fail("CI must have Chromium")
        pytest.skip("needs Chromium")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --enable-logging=stderr "
        "--virtual-time-budget=10000 --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]

    def run(page, *extra_flags):
        command = [browser, *flags.split(), *as_root, *offline, *extra_flags, page.as_uri()]
        process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        assert not [line for line in process.stderr.splitlines() if ":CONSOLE" in line]
        return re.sub(r"<script.*?</script>", "", process.stdout, flags=re.DOTALL)

    return run
