"""The system's Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

ADDRESS = r"The dashboard is at (\S+)"


@contextmanager
def chromium() -> Iterator[Browser]:
    if (path := shutil.which("chromium")) is None:
        raise RuntimeError("this needs Chromium; on Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])
        try:
            yield browser
        finally:
            browser.close()
