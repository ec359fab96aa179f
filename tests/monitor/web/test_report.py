"""A recording's report, opened from a file in real browsers."""

from datetime import UTC, datetime

from playwright.sync_api import expect

from firmon.core.plants import Fault, Plant, example
from firmon.monitor.web.report import render_report
from support.browser import open_page, tile
from support.firefox import firefox
from support.programs import wait_for
from support.web import CHARTS, HOSTILE

EVENING = datetime(2024, 3, 4, 21, 0, tzinfo=UTC).timestamp()


def report_of(site, name, notes=None, **options):
    path = site.folder / "report.html"
    events = [event for event in site.events if event.stream == name]
    path.write_text(render_report(name, notes or {}, events, site.models(name), **options), encoding="utf-8")
    return path.as_uri()


def a_night(site, start):
    """250 periods of a minute each, with a drift after 130, and an interim estimate every ten."""
    site.now = lambda: start
    site.add("tank", 0, Plant(faults=[Fault("gain", at=130, size=1.5)]), sample_rate=64 / 60)
    for minutes in range(10, 251, 10):
        site.now = lambda minutes=minutes: start + 60 * minutes
        site.feed("tank", 10)
        site.events += site.interim("tank")


def test_a_report_stands_alone_and_keeps_text_as_text(browser, site):
    name = HOSTILE[1] + HOSTILE[6]
    site.add(name, 300, example("mixer", faults=[Fault("gain", at=200)]), input_names=HOSTILE[:2])
    url = report_of(site, name, {HOSTILE[0]: HOSTILE}, warnings=HOSTILE)
    with open_page(browser, url, offline=True) as page:
        expect(page.locator("canvas")).to_have_count(CHARTS)
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".notes li")).to_have_text(HOSTILE)
        expect(page.locator(".warnings li")).to_have_text(HOSTILE)
        expect(page.locator(".verdict")).to_contain_text("Degraded")
        page.get_by_label("input", exact=True).select_option(HOSTILE[1])
        expect(page.get_by_text("To a unit step")).to_contain_text(HOSTILE[1])
        assert page.locator("img, b").count() == 0
        theta = site.models(name)[0].theta
        shown = page.locator(".coefficients td:nth-child(2)").all_inner_texts()
        assert [float(text.replace("−", "-")) for text in shown] == [float(f"{t:.5g}") for t in theta[4:]]


def test_a_report_without_a_model_gives_the_cause(browser, site):
    site.add("dead", 80, Plant(faults=[Fault("probe_stopped", at=0)]))
    with open_page(browser, report_of(site, "dead")) as page:
        expect(page.locator(".verdict")).to_contain_text("excitation")


def test_times_are_on_the_recordings_own_clock_and_trends_reach_its_end(browser, site):
    a_night(site, EVENING)
    with open_page(browser, report_of(site, "tank", utc_offset=3600), timezone_id="Asia/Tokyo") as page:
        expect(page.locator(".verdict")).to_contain_text("since 2024-03-05 00:10:00")
        plot = page.locator("figure", has=page.get_by_role("img", name="Drift"))
        area = plot.locator(".u-over")
        area.hover(position={"x": area.bounding_box()["width"] - 2, "y": 50})
        expect(plot.locator(".legend")).to_contain_text("At 2024-03-05 02:10:00")
        model = site.models("tank")[0]
        assert model.period < 240
        expect(page.locator(".provenance")).to_contain_text(f"the last being period {model.period}")
        expect(tile(page, "Window")).to_contain_text(f"N = {model.periods}")


def test_a_recording_without_dates_counts_from_its_start(browser, site):
    a_night(site, 0)
    with open_page(browser, report_of(site, "tank")) as page:
        expect(page.locator(".verdict")).to_contain_text("since 2 h 10 min into the record")


def test_no_plot_is_cut_off_on_paper(browser, site):
    site.add("tank", 140)
    with open_page(browser, report_of(site, "tank")) as page:
        expect(page.locator("canvas")).to_have_count(CHARTS)
        # On paper no script gets to draw again, so this measures before the next frame.
        page.emulate_media(media="print")
        overhangs = page.evaluate("""() => {
            document.body.style.width = "180mm";
            const right = (element) => element.getBoundingClientRect().right;
            return [...document.querySelectorAll("canvas")].map(c => right(c) - right(c.closest(".canvas")));
        }""")
        assert max(overhangs) < 1


def test_firefox_draws_a_report_from_a_file(site, tmp_path):
    a_night(site, EVENING)
    with firefox(tmp_path / "profile", report_of(site, "tank", utc_offset=3600)) as run:
        inked = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
        wait_for(lambda: run(f"[...document.querySelectorAll('canvas')].filter({inked}).length") == CHARTS)
        assert "since 2024-03-05 00:10:00" in run("document.querySelector('.verdict').textContent")
