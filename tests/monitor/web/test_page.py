"""The dashboard, in a real browser."""

import time
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from playwright.sync_api import expect
from scipy.io import loadmat

from firmon.core.plants import CALM, Fault, Loop, Plant, example, example_loop
from support.browser import figures, lasting_growth, open_page, poll_now, tile, visit
from support.web import CHARTS, HOSTILE, Site


def unlock(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Use token").click()


def test_each_health_is_shown_in_words_and_fits_a_narrow_screen(browser, site):
    site.add_each_health()
    with open_page(browser, site.url, viewport={"width": 360, "height": 700}) as page:
        healths = ["Degraded", "Stale", "Uncertified", "Learning", "Good"]
        expect(page.locator("tbody .badge")).to_have_text(healths)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for stream, health in zip(
            ["drifted", "silent", "unprobed", "learning", "good"], healths, strict=True
        ):
            visit(page, stream)
            expect(page.locator(".verdict .badge")).to_have_text(health)
            expect(page.locator("canvas")).to_have_count(
                {"unprobed": 0, "learning": CHARTS - 1}.get(stream, CHARTS)
            )
            expect(page.get_by_text("It no longer holds.")).to_have_count(int(stream == "silent"))
            assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_names_stay_text(browser, site):
    for name in HOSTILE:
        site.add(name, 80, Plant(faults=[Fault("probe_stopped", at=0)]))
    with open_page(browser, f"{site.url}/#/alarms") as page:
        page.get_by_role("link", name="7 streams").click()
        for name in HOSTILE:
            page.get_by_role("link", name=name, exact=True).first.click()
            expect(page.locator("h1")).to_have_text(name)
            assert page.locator("img, b").count() == 0
            page.get_by_role("link", name="Fleet").click()
        page.get_by_role("searchbox").fill("& more?")
        expect(page.locator("td.stream")).to_have_text([HOSTILE[5]])


def test_ten_thousand_streams_are_paged_and_searched(browser, site):
    site.add("one", 4)
    views = [replace(site.stream("one"), name=f"loop/{n:05}") for n in range(10_000)]
    site.streams = lambda: views
    with open_page(browser, site.url) as page:
        expect(page.locator("tbody tr")).to_have_count(100)
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_text("101 to 200 of 10,000")).to_be_visible()
        page.get_by_role("searchbox").fill("09876")
        expect(page.locator("td.stream")).to_have_text(["loop/09876"])


def test_a_lost_connection_is_plain_to_see_and_heals(browser, site):
    site.add("good", 200)
    with open_page(browser, site.url) as page:
        expect(page.locator("#link")).to_contain_text("Live")
        site.server.close()
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text(
            "No connection to the daemon. Nothing below is current"
        )
        expect(page.locator("tbody .badge")).to_have_css("text-decoration-line", "line-through")
        assert page.title().startswith("NOT LIVE")

        site.set_vitals(alive=False)
        site.open()
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text("stopped making progress")

        site.set_vitals(alive=True, started=time.time(), storage_error="storage fails: the disk is full")
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text("the disk is full")
        expect(page.locator("tbody .badge")).to_have_text("Good")
        expect(page.locator("#link")).to_contain_text("Live")


def test_pages_and_filters_keep_the_readers_place(browser, site):
    site.add("one", 4)
    one = site.stream("one")
    ailing = structs.replace(one.status, health="degraded")
    views = [replace(one, name=f"unit/{n}", status=ailing if n < 250 else one.status) for n in range(300)]
    site.streams, site.stream = lambda: views, lambda name: one
    with open_page(browser, site.url) as page:
        first = page.locator("td.stream").first
        page.get_by_role("button", name="Degraded").press("Enter")
        expect(page.get_by_text("1 to 100 of 250")).to_be_visible()
        expect(page.get_by_role("button", name="Degraded")).to_be_focused()
        page.get_by_role("button", name="Next").click()
        expect(first).to_have_text("unit/100")
        expect(first).to_be_in_viewport()

        page.get_by_role("link", name="unit/170").click()
        expect(page.locator("h1")).to_have_text("unit/170")
        page.go_back()
        expect(page.get_by_role("link", name="unit/170")).to_be_in_viewport()
        page.go_back()
        expect(first).to_have_text("unit/0")
        page.go_back()
        expect(page.get_by_text("1 to 100 of 300")).to_be_visible()

        page.get_by_role("searchbox").press_sequentially("/29")
        expect(first).to_have_text("unit/29")
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value("")

        page.goto(f"{site.url}/#/?health=degraded&offset=200")
        expect(first).to_have_text("unit/200")
        del views[3:250]
        poll_now(page)
        expect(page.locator("td.stream")).to_have_text(["unit/0", "unit/1", "unit/2"])


def test_an_exposed_page_signs_in_by_form_or_by_link(browser, tmp_path):
    with Site(tmp_path, hosts=["plant.example"]) as site:
        site.add("secret", 4)
        with open_page(browser, site.url) as page:
            page.get_by_role("button", name="Sign in").click()
            unlock(page, site.token)
            expect(page.locator("td.stream")).to_have_text("secret")
            page.get_by_role("button", name="Lock").click()
            expect(page.locator("main")).to_have_text("Reading needs a token. Sign in")
            page.goto(f"{site.url}/#token={site.token}")
            expect(page.locator("td.stream")).to_have_text("secret")
            assert site.token not in page.url


def test_a_page_of_another_origin_gets_nothing(browser, site, tmp_path):
    site.add("tank", 10)
    (tmp_path / "other.html").touch()
    with open_page(browser, (tmp_path / "other.html").as_uri()) as page:
        attempt = "([url, options]) => fetch(url, options).then(r => r.text(), () => 'blocked')"
        assert page.evaluate(attempt, [f"{site.url}/api/v1/streams", {}]) == "blocked"
        post = {"method": "POST", "mode": "no-cors", "body": '{"stream": "tank"}'}
        assert page.evaluate(attempt, [f"{site.url}/api/v1/rebaseline", post]) == "blocked"
    assert site.stream("tank").qualities


def test_a_tab_left_open_does_not_grow(browser, site):
    """Each round brings more updates than a trend keeps, an alarm's change, and a redraw of every chart."""
    site.add("tank", 300, Plant(faults=[Fault("gain", at=200)]))
    with open_page(browser, f"{site.url}/#/stream?stream=tank") as page:

        def bring_news():
            quality, alarm, _ = site.stream("tank").events
            repeated = [structs.replace(quality, time=time.time()) for _ in range(1000)] + [alarm] * 50
            site.publish([structs.replace(event, seq=site.context.next_seq()) for event in repeated])
            note = f"after event {len(site.events)}"
            with page.expect_response(lambda response: "/trend" in response.url):
                site.post("shelve", stream="tank", seconds=3600, note=note)
                poll_now(page)
            expect(page.locator(".standing tbody tr").first).to_contain_text(note)
            expect(page.locator(".history tbody tr").first).to_contain_text(note)

        def leave_and_return():
            page.get_by_role("link", name="Fleet").click()
            page.get_by_role("link", name="tank").click()
            expect(page.locator("canvas")).to_have_count(CHARTS)
            expect(page.locator(".history tbody tr")).to_have_count(50)

        for step, rounds in ((bring_news, 3), (leave_and_return, 1)):
            nodes, listeners, heap = lasting_growth(page, step, rounds)
            assert nodes <= 0
            assert listeners <= 0
            assert heap < 4e5  # keeping every point would take 1e6


def test_the_noise_beside_its_alarm_is_the_present_one_with_the_baselines(browser, site):
    site.add("tank", 230, Plant(sigma=0.1, faults=[Fault("noise", at=200, size=3)]))
    with open_page(browser, f"{site.url}/#/stream?stream=tank") as page:
        expect(tile(page, "Noise")).to_contain_text("Alarm")
        assert figures(tile(page, "Noise")) == pytest.approx([0.3, 0.1], rel=0.15)


def test_a_loop_leads_with_its_process_and_its_margins(browser, site):
    loop = Loop(seed=1, faults=[Fault("dead_time", at=140, size=14)])
    site.add_loop("loop", loop, 36, process=True, controller={"kp": 1.4, "ti": 65}, output_names="TIC1.PV")
    with open_page(browser, f"{site.url}/#/stream?stream=loop") as page:
        titles = ["Gain", "Time constant", "Dead time", "Gain margin", "Phase margin", "Sensitivity Ms"]
        expect(page.locator(".tiles").first.locator(".row > :first-child")).to_have_text(titles)
        expect(page.locator(".tile.degraded .row > :first-child")).to_have_text([*titles[2::3], "Drift"])
        value, _, _, baseline, _ = figures(tile(page, "Dead time"))
        assert [value, baseline] == pytest.approx([29, 15], rel=0.05)
        expect(page.get_by_role("img", name="over time")).to_have_count(6)
        expect(page.get_by_text("Integral time, ti")).to_be_visible()

        points = page.locator(".nyquist .curve").get_attribute("points").replace(",", " ").split()
        real, imaginary = np.array(points, float).reshape(-1, 2).T
        assert 1 / np.hypot(1 + real, imaginary).min() == pytest.approx(
            figures(tile(page, titles[-1]))[0], rel=0.02
        )
        with page.expect_download() as download:
            page.get_by_role("button", name="For MATLAB").click()
        assert download.value.suggested_filename == "loop-TIC1.PV.mat"
        assert loadmat(download.value.path())["theta"][0].tolist() == site.stream("loop").qualities[0].theta


def test_without_a_probe_nothing_is_shown_that_needs_one(browser, site):
    site.add_loop("loop", example_loop("dither"), 3)
    with open_page(browser, f"{site.url}/#/stream?stream=loop") as page:
        expect(page.get_by_text("Plant steady within the window")).to_be_visible()
        expect(page.get_by_text("Too early to tell")).to_have_count(0)
        expect(page.get_by_text("How likely is a larger error?")).to_be_hidden()


def test_each_regime_has_its_own_certificate_and_alarms(browser, site):
    site.add_loop(
        "grades", example_loop("grades", faults=[Fault("gain", at=170, size=0.7, grade="B")]), 44, baseline=32
    )
    with open_page(browser, site.url) as page:
        expect(page.locator(".tag")).to_have_text("Drift, regime B")
        visit(page, "grades")
        expect(page.locator(".channels button")).to_have_text(["Regime A", "Regime BAlarm", "Regime Cnow"])
        expect(tile(page, "Gain")).to_contain_text("Alarm")
        page.get_by_role("button", name="Regime C").click()
        expect(page.locator(".tile.degraded")).to_have_count(0)
        assert figures(tile(page, "Gain"))[0] == pytest.approx(2, rel=0.1)
    assert site.get("model", stream="grades", regime="A")["regime"] == "A"
    site.post("rebaseline", stream="grades")
    assert [quality.regime for quality in site.models("grades")] == ["A"]


def test_loops_without_a_probe_and_integrators_are_told_as_such(browser, site):
    site.add_loop("setpoints", example_loop("setpoints"), 12)
    site.add_loop("level", example_loop("level"), 6)
    site.add_loop("quiet", example_loop("upsets", upsets=CALM), 1)
    with open_page(browser, site.url) as page:
        visit(page, "setpoints")
        expect(page.locator(".provenance")).to_contain_text("blocks")
        expect(page.get_by_role("img", name="Measured and modelled output")).to_be_visible()
        expect(page.locator(".plots", has_text="Probe")).to_have_count(0)
        visit(page, "level")
        assert figures(tile(page, "Integrating gain"))[0] == pytest.approx(0.01, rel=0.2)
        visit(page, "quiet")
        expect(page.locator(".sentence")).to_contain_text("excitation")
        expect(page.get_by_text("There is no certified model")).to_be_visible()


def test_awkward_signals_are_drawn(browser, site):
    tone = np.sin(2 * np.pi * np.arange(64) / 64)
    plants = {
        "noise-free": Plant(sigma=0.0),
        "tiny": Plant(b=[0, 2e-10, -1.1e-10]),
        "huge": Plant(b=[0, 2e8, -1.1e8], level=1e15),
        "one tone": Plant(probe=tone, basis={"order": 4}),
        "paper": example("paper"),
    }
    with open_page(browser, site.url) as page:
        for name, plant in plants.items():
            site.add(name, 140, plant)
            visit(page, name)
            expect(page.locator("canvas")).to_have_count(CHARTS)
            expect(page.locator("main")).not_to_contain_text("NaN")
            expect(page.locator(".notice:visible")).to_have_count(0)
