"""The README's picture of the live page: `python -m scripts.make_picture`. It needs Chromium."""

import subprocess
from pathlib import Path

from testkit.command import STREAMRED
from testkit.runners.browser import chromium
from testkit.servers import LOOPBACK, free_port

PICTURES = Path(__file__).parents[1] / "docs/pictures"


def main():
    port = free_port()
    command = [*STREAMRED, "demo", "--serve", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            next(line for line in demo.stdout if "The page stays" in line)
            with chromium() as browser:
                draw(browser.new_page(viewport={"width": 1080, "height": 800}), port)
        finally:
            demo.terminate()


def draw(page, port):
    page.goto(f"http://{LOOPBACK}:{port}/")
    for name, first, last in ("page", "body", "#verdicts"), ("history", "#timeline", "#versions"):
        top, bottom = (page.locator(part).bounding_box() for part in (first, last))
        start = max(top["y"] - 16, 0)
        height = bottom["y"] + bottom["height"] + 20 - start
        clip = {"x": 0, "y": start, "width": 1080, "height": height}
        page.screenshot(path=PICTURES / f"{name}.png", clip=clip, full_page=True)


if __name__ == "__main__":
    main()
