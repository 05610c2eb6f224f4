"""A real browser: the machine's own Chromium, driven by Playwright."""

from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from testkit.programs import program

# Playwright turns off background networking, updates and sync. Whatever might still look for
# another machine finds no name, so nothing leaves this one.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=_FLAGS)) as browser,
    ):
        yield browser
