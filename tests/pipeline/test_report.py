import shutil

import numpy as np
import pytest

import chmrf_pgm as pgm
from chmrf_pgm.viz.report import write_report

ODD_NAME = '=Zoë, "</script><b id=bold>"'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request))
    page.on("dialog", lambda dialog: dialog.accept())

    def opened(fit):
        write_report(fit, tmp_path / "report.html", title=ODD_NAME, warnings=[], record=None, doubt=True)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    page.close()
    assert not problems


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pgm.read_hints(download.value.path())


@pytest.mark.filterwarnings("ignore:.* pairs of tracklets that share a frame")
def test_corrections_make_a_round_trip(show):
    tracklets = pgm.simulate(people=5, seed=0, difficulty=0.3).tracklets
    fit = pgm.CHMRF().fit(tracklets)
    page = show(fit)
    seconds = len(set(tracklets.frame[fit.labels[tracklets.index] == 0])) / tracklets.fps
    assert float(page.inner_text('[data-person="0"] .time').split()[0]) == pytest.approx(seconds, abs=0.051)
    moved, false = np.flatnonzero(fit.labels == 1)[:2]
    page.fill('[data-person="0"] .name', ODD_NAME)
    page.click('[data-person="1"] summary')
    page.select_option(f'#people [data-tracklet="{tracklets.ids[moved]}"] select', label=ODD_NAME)
    page.select_option(f'#people [data-tracklet="{tracklets.ids[false]}"] select', label="Not a face")
    for person, spelling in ((2, "Twin"), (3, "twin")):
        page.fill(f'[data-person="{person}"] .name', spelling)
    assert page.is_hidden("#conflict")

    hints = downloaded(page)
    second = pgm.CHMRF().fit(tracklets, hints=hints)
    assert second.names[second.labels[moved]] == ODD_NAME and second.labels[false] == -1
    (twin,) = {second.names.get(label) for label in second.labels[np.isin(fit.labels, (2, 3))]}
    assert twin.lower() == "twin"
    with pytest.raises(pgm.InputError, match="line 3: these hints were made for other tracklets"):
        pgm.CHMRF().fit(pgm.simulate(people=5, seed=1).tracklets, hints=hints)

    page = show(second)
    assert page.locator("#bold").count() == 0 and ODD_NAME in page.inner_text("h1")
    assert len(downloaded(page)) == len(hints)
    page.fill(f'[data-person="{second.labels[moved]}"] .name', "Anna")
    third = pgm.CHMRF().fit(tracklets, hints=downloaded(page))
    assert sorted(third.names.values()) == ["Anna", twin] and third.labels[false] == -1


def test_an_answer_becomes_a_hint(show):
    fit = pgm.CHMRF().fit(pgm.simulate(people=5, seed=0, difficulty=1.5).tracklets)
    question, page = fit.questions().iloc[0], show(fit)
    page.click(f'[data-question="0"][value="{"different" if question["same"] else "same"}"]')
    pair = np.searchsorted(fit.tracklets.ids, [question["tracklet"], question["other"]])
    assert np.equal(*fit.refit(downloaded(page)).labels[pair]) != question["same"]


def test_a_long_film_is_drawn_a_screenful_at_a_time(show):
    fit = pgm.CHMRF().fit(pgm.simulate(people=8, tracklets=2000, faces=12000, difficulty=0.3).tracklets)
    page = show(fit)
    page.click("#timeline .list svg")
    assert page.locator("#picked select").count() == 1
    assert page.locator("*").count() < 3000
