"""Metrics, and the pages as Chromium lays them out."""

import re

import browser
from prometheus_client.parser import text_string_to_metric_families
from serving import site  # noqa: F401

ODD = ["<script>alert(1)</script>", "long" * 100, "\"'><img src=x>"]


def busy(site):
    service = site.start("epsilon-greedy", holdout=0.5, wait=30)
    for number in range(180):
        made = service.choose(arms=ODD)
        if made["arms"] == ODD[2:]:
            service.reward(made, 1)
        if number % 30 == 29:
            service.settle(60)
    for number in range(20):
        service.reward({"id": f"nobody-{number}"}, 1)
    return service


def test_metrics_agree_with_the_bandits_own_answer(site):
    service = busy(site)
    service.refusal("choose", k=0)
    standing, text = service.get(), service.http.get("/metrics").text
    samples = {
        (it.name, *(it.labels[name] for name in sorted(it.labels))): it.value
        for family in text_string_to_metric_families(text)
        for it in family.samples
    }
    for name in ("decisions", "learned", "rewards", "orphan", "silent"):
        assert samples[f"manyarm_{name}_total", "default"] == standing[name] > 0
    assert samples["manyarm_lift", "default", "low", "reward"] == standing["lift"]["reward"]["low"]
    assert [samples["manyarm_request_seconds_count", "choose", it, "0"] for it in ("200", "400")] == [180, 1]


def test_pages_fit_stand_alone_and_keep_names_as_text(site, tmp_path):
    empty = site.start("epsilon-greedy").http.get("/").text
    service = busy(site)
    pages = [service.http.get("/").text, empty, service.http.get("/docs").text]
    widths = [(page, width) for page in pages for width in (340, 1200)]
    views = browser.measured(tmp_path, widths)
    for (_, width), view in zip(widths, views, strict=True):
        assert (view["width"], view["spilling"], view["crowded"]) == (width, 0, 0)
        assert not {"script", "img", "link", "iframe"} & set(view["tags"])
        assert not re.search(r"\b(nan|inf|None)\b", view["text"])
    for view in views[:2]:
        assert all(
            it in view["text"] for it in (ODD[0], ODD[2], "decisions a minute", "that no decision has")
        )
        assert len(view["lines"]) == 2 and min(view["lines"]) > view["width"] / 2
        ((name, right_of_zero),) = view["lifts"]
        assert name == "reward" and right_of_zero > 0
    assert "reward_id" in views[-1]["text"]
