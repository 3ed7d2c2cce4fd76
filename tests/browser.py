"""Pages in headless Chromium, each in a frame of a given width, measured by a script outside it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Chromium does not start as root with its sandbox on.
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
MEASURE = """
function measured(page) {
  const all = selector => [...page.querySelectorAll(selector)], box = it => it.getBoundingClientRect();
  const overlap = (a, b) => box(a).right > box(b).left;
  const spills = it => box(it).right > box(it.closest("section, header")).right || box(it).left < 0;
  return {
    text: page.body.innerText,
    tags: [...new Set(all("*").map(it => it.localName))],
    width: page.documentElement.scrollWidth,
    height: box(page.body).height,
    spilling: all("section *, header *").filter(it => !it.closest(".scroll") && spills(it)).length,
    crowded: all(".ticks span + span").filter(it => overlap(it.previousElementSibling, it)).length,
    lines: all("polyline").map(it => box(it).width),
    lifts: all(".intervals .row:has(.track)").map(it => [
      it.querySelector(".name").innerText,
      box(it.querySelector(".whisker")).left - box(it.querySelector(".zero")).left,
    ]),
  };
}
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(it => measured(it.contentDocument));
  document.body.replaceChildren(JSON.stringify(found));
};
"""


def chromium(folder, *arguments):
    if (program := shutil.which("chromium")) is None:
        # A silent skip in CI would hide that no page was ever opened.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    command = [program, *FLAGS, f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout


def measured(folder, views):
    """For each pair of a page's text and a width. The frames may run no scripts of their own."""
    frames = "".join(
        f'<iframe sandbox="allow-same-origin" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for page, width in views
    )
    holder = folder / "frames.html"
    holder.write_text(f'<!doctype html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    dumped = chromium(folder, "--hide-scrollbars", "--dump-dom", holder.as_uri())
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dumped, re.S)[1]))
