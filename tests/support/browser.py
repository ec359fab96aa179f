"""Headless Chromium, driven by Playwright."""

import re
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright

from .programs import program

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    """A browser. Playwright runs an event loop on this thread, so asyncio.run cannot be used inside."""
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*OFFLINE, "--disable-gpu", "--no-first-run"]
        )


@contextmanager
def open_page(browser, url, **options):
    """A page in a fresh profile. A script error or a breach of the page's security policy fails the test."""
    context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    try:
        page.goto(url)
        yield page
    finally:
        context.close()
        assert not errors


def poll_now(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def lasting_growth(page, step, rounds):
    """The least that a page's nodes, listeners and heap grow in any of three spans of `rounds` steps.

    A leak grows in every span. Chromium's caches grow in some only: one keeps a single discarded plot.
    """
    devtools = page.context.new_cdp_session(page)

    def collected_size():
        devtools.send("HeapProfiler.collectGarbage")
        dom, heap = devtools.send("Memory.getDOMCounters"), devtools.send("Runtime.getHeapUsage")
        return dom["nodes"], dom["jsEventListeners"], heap["usedSize"]

    def size_after_a_span():
        for _ in range(rounds):
            step()
        # The page goes on polling, and may leave new garbage between a collection and its count.
        return np.min([collected_size(), collected_size()], axis=0)

    return np.diff([size_after_a_span() for _ in range(4)], axis=0).min(axis=0)


def visit(page, stream):
    page.evaluate("stream => location.hash = '#/stream?' + new URLSearchParams({stream})", stream)
    expect(page.locator("h1")).to_have_text(stream)


def tile(page, title):
    return page.locator(".tile").filter(has=page.get_by_text(title, exact=True))


def figures(locator):
    """The numbers in an element's text."""
    return [float(number) for number in re.findall(r"-?\d[\d.]*", locator.inner_text())]
