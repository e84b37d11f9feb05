"""Makes the README's animation of the shipped policy, and the viewer's screenshot.

make animation
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
FRAMES = 70


def film_map(page):
    frames = []
    for _ in range(FRAMES):
        frames.append(Image.open(io.BytesIO(page.locator("#map").screenshot())).convert("RGB"))
        page.keyboard.press("ArrowRight")
    palette = frames[30].quantize(48)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(DOCS / "flight.gif", save_all=True, append_images=rest, duration=110, loop=0)


def photograph_page(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.locator("#time").fill("45")
    page.select_option("#agent", "4")
    page.screenshot(path=DOCS / "viewer.png", full_page=True, clip={"x": 0, "y": 0, "width": 1280, "height": 1190})


with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    for command in "hil --seed 2 --loss 0.1 --out flight", "view flight":
        subprocess.run([sys.executable, "-m", "covey.cli", *command.split()], cwd=folder, check=True)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 900, "height": 548})
    page.goto(Path(folder, "flight.html").as_uri())
    page.wait_for_selector("#nodes td")
    film_map(page)
    photograph_page(page)
