"""The manual's pictures of the page and the report: `python -m scripts.make_picture`.

It needs Chromium.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from streamred.sample import WEATHER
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
                page = browser.new_page(viewport={"width": 1080, "height": 800})
                draw(page, port)
                draw_report(page)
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


def draw_report(page):
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        command = [*STREAMRED, "report", WEATHER.name, "--out", report]
        subprocess.run(command, cwd=WEATHER.parent, check=True, capture_output=True)
        page.goto(report.as_uri())
    last = page.locator("section").nth(1).bounding_box()
    clip = {"x": 0, "y": 0, "width": 1080, "height": last["y"] + last["height"] + 20}
    page.screenshot(path=PICTURES / "report.png", clip=clip, full_page=True)


if __name__ == "__main__":
    main()
