"""Draws docs/report.png with Chromium: `python benchmarks/picture.py manyarm-demo/report.html`."""

import html
import subprocess
import sys
import tempfile
from pathlib import Path

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "report.png"
DESK, PHONE, HEIGHT = 900, 390, 760
# The phone shows one section, from further down the page.
ONE_SECTION = "<style>header, footer, section:not(:nth-of-type(3)) { display: none }</style>"


def frame(page, width):
    return f'<iframe width={width} height={HEIGHT} frameborder=0 srcdoc="{html.escape(page)}"></iframe>'


if __name__ == "__main__":
    page = Path(sys.argv[1]).read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        holder = Path(folder, "both.html")
        frames = frame(page, DESK) + frame(page + ONE_SECTION, PHONE)
        holder.write_text(f'<meta charset="utf-8"><body style="margin:0;display:flex">{frames}', "utf-8")
        flags = "--headless --no-sandbox --hide-scrollbars --no-first-run --disable-sync"
        flags += " --disable-background-networking --disable-component-update"
        window = f"--window-size={DESK + PHONE},{HEIGHT}"
        command = ["chromium", *flags.split(), window, f"--user-data-dir={folder}/profile"]
        subprocess.run([*command, f"--screenshot={PICTURE}", holder.as_uri()], check=True)
