"""Make docs/screenshot.png: the tour's bug, checked in a real JupyterLab in Chromium.

python scripts/screenshot.py
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import io
import sys
import tempfile
from pathlib import Path

import nbformat
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.browser import jupyter  # noqa: E402


def tour_up_to_the_first_check() -> list[nbformat.NotebookNode]:
    tour = nbformat.read(ROOT / "demo_notebooks" / "tour.ipynb", 4)
    cells = [cell for cell in tour.cells if cell.cell_type == "code"]
    last = next(index for index, cell in enumerate(cells) if cell.source == "%gradcheck")
    for cell in cells:
        cell.outputs, cell.execution_count = [], None
    cells[0].source = "%xmode Minimal\n" + cells[0].source  # an error without its traceback
    return cells[: last + 1]


def photograph() -> bytes:
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serve(Path(home)) as server,
        jupyter.chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1084, "height": 2000}, device_scale_factor=1.5)
        page.set_default_timeout(jupyter.PATIENCE)
        notebook = jupyter.Notebook(server, page, tour_up_to_the_first_check())
        notebook.command("application:toggle-left-area")
        notebook.command("notebook:run-all-cells")
        page.locator('.gradviz-viewer [data-state="cut"]').first.wait_for()
        page.locator(".jp-InputPrompt").first.click()  # takes the cell toolbar out of the picture
        page.wait_for_timeout(1500)  # the live panel takes over from the stored view
        failed, checked = (page.locator(".jp-Cell").nth(i).bounding_box() for i in (-2, -1))
        assert failed and checked
        height = checked["y"] + checked["height"] - failed["y"]
        return page.screenshot(clip={**failed, "height": height})


def main() -> None:
    picture = Image.open(io.BytesIO(photograph())).convert("RGB")
    few_colours = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    few_colours.save(ROOT / "docs" / "screenshot.png", optimize=True)


if __name__ == "__main__":
    main()
