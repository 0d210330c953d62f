"""The report in headless Chromium, opened from disk."""

import itertools
import json
import re
import shutil
from dataclasses import replace

import pytest
from flights import CLASSIFIER, UNCALIBRATED_CLASSIFIER, create_bolt, create_object, read_findings, write_flight
from PIL import Image
from playwright.sync_api import expect
from verdict_files import create_verdict, write_verdicts

from mmtline.report import apply_verdicts
from mmtline.structures.verdicts import read_verdicts
from mmtline.utils.files import compute_sha256
from mmtline.visualization import previews

PIN_OUTLINE = [[[12, 52], [18, 52], [18, 66]]]
# The cards are, in order: b.jpg at 10, c.jpg at 10, b.jpg at 100, a.jpg at 300.
PHOTOS = {
    "T1/a.jpg": [create_bolt(10, "pinned"), create_bolt(50, "unclear"), create_bolt(300, "pinned", 0.4)],
    "T2/b.jpg": [
        create_bolt(10, "lost", 0.9, pin_outline=PIN_OUTLINE),
        create_bolt(100, "lost", 0.7),
        create_bolt(200, "plain"),
        create_object("plate", [0, 30, 60, 90]),
    ],
    "T2/c.jpg": [create_bolt(10, "lost", 0.8, state_score=0.6)],
}
INITIAL_TOTALS = [0, 3, 1, 1, 2]
TABLET = dict(viewport=dict(width=820, height=1100), has_touch=True, is_mobile=True)


@pytest.fixture
def report(tmp_path):
    return write_flight(tmp_path, PHOTOS, positions={"T2/b.jpg": (30.0, 114.0), "T2/c.jpg": (30.001, 114.0)}).report


@pytest.fixture
def page(open_page, report):
    return show_cards(open_page(report))


def show_cards(page):
    page.locator("#findings").evaluate("element => element.scrollIntoView()")
    return page


def get_totals(page):
    return [int(text.replace(",", "")) for text in page.locator("#totals b").all_inner_texts()]


def get_card_statuses(page):
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.classList[1])")


def wait_for_images(page):
    script = "Promise.allSettled([...document.querySelectorAll('.card img, .tile img')].map(image => image.decode()))"
    page.evaluate(f"{script}.then(() => null)")


def press(page, *keys):
    for key in keys:
        wait_for_images(page)
        page.keyboard.press(key)


def click_command(page, name):
    wait_for_images(page)
    page.locator(f"[data-command={name}]:visible").last.click()


def save_verdicts(page, path, name="A"):
    page.once("dialog", lambda dialog: dialog.accept(name))
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return path


def load_verdicts(page, path):
    page.set_input_files("#load-file", path)
    expect(page.locator("#message")).to_contain_text(path.name)


def get_screen_point(page, x, y):
    script = "([x, y]) => { const point = new DOMPoint(x, y).matrixTransform(stage.getScreenCTM()); return [point.x, point.y]; }"
    return page.evaluate(script, [x, y])


def drag_on_stage(page, start, end):
    page.mouse.move(*get_screen_point(page, *start))
    page.mouse.down()
    page.mouse.move(*get_screen_point(page, *end), steps=2)
    page.mouse.up()


def test_overview_and_filters(page):
    assert page.locator("#towers td:first-child").all_inner_texts() == ["T2", "T1"]
    assert get_totals(page) == INITIAL_TOTALS
    expect(page.locator("#evidence")).to_contain_text("95 of 99 generated lost pins")
    expect(page.locator("#plan circle")).to_have_count(2)
    expect(page.locator(".card").first).to_contain_text("lost on plate")
    assert page.locator(".card .pin").evaluate(
        "path => ['x', 'y', 'width', 'height'].map(key => path.getBBox()[key])"
    ) == [12, 52, 6, 14]
    page.fill("[name=confidence]", "70")
    expect(page.locator(".card")).to_have_count(3)
    for name, label, count in (
        ("status", "Everything", 7),
        ("className", "bolt", 6),
        ("tower", "T1", 3),
        ("label", "unclear", 1),
    ):
        page.select_option(f"[name={name}]", label=label)
        expect(page.locator(".card")).to_have_count(count)
    page.click("#totals .suspected")  # each shortcut resets the other filters
    assert get_card_statuses(page) == ["suspected"] * 3
    page.click("#towers >> text=T1")
    assert get_card_statuses(page) == ["review"]


def test_tower_is_green_only_with_complete_coverage_and_calibration(open_page, tmp_path):
    photos = {name: [create_bolt(10, "pinned")] for name in ("dark/a.jpg", "good/a.jpg", "missing/a.jpg")}
    arguments = dict(
        quality_issues={"dark/b.jpg": ["dark"]}, skipped={"missing/b.jpg": "pending"}, towers=[("unflown", 30, 114)]
    )
    page = open_page(write_flight(tmp_path, photos | {"dark/b.jpg": []}, **arguments).report)
    script = "cells => Object.fromEntries(cells.map(cell => [cell.innerText, cell.className]))"
    colors = page.locator("#towers td:first-child").evaluate_all(script)
    assert colors == dict(dark="incomplete", missing="incomplete", good="healthy", unflown="incomplete")
    expect(page.locator("#unusable")).to_contain_text("dark/b.jpg")
    expect(page.locator(".eyebrow")).to_contain_text("partial")

    page.goto(
        write_flight(tmp_path, {"good/a.jpg": photos["good/a.jpg"]}, classifier=UNCALIBRATED_CLASSIFIER).report.as_uri()
    )
    press(show_cards(page), "2")
    assert page.locator("#towers td:first-child").evaluate_all(script) == dict(good="unjudged")


def test_names_are_never_markup(open_page, tmp_path):
    name, state = '<img src=x onerror="throw 1">&"塔', "</script><i>"
    classifier = replace(CLASSIFIER, classes=[state, *CLASSIFIER.classes[1:]])
    page = show_cards(
        open_page(
            write_flight(tmp_path, {f"{name}/#1?.jpg": [create_bolt(10, "lost", 0.9)]}, classifier=classifier).report
        )
    )
    assert page.locator("#towers td").first.inner_text() == name
    expect(page.locator(".card")).to_contain_text(state)
    assert page.locator(".card img").first.evaluate("image => image.naturalWidth") == 400
    press(page, "c")
    click_command(page, "work-order")
    expect(page.locator("#work-order h3")).to_contain_text(f"{name}: Defect: {state}")


def test_undo_and_redo_act_on_the_last_action_even_after_a_reload(page, tmp_path):
    press(page, "u", "o")
    assert read_verdicts([save_verdicts(page, tmp_path / "empty.json")]).photos == {}
    press(page, "j", "x", "k", "k", "c", "u")
    assert get_card_statuses(page) == ["suspected", "rejected", "suspected", "review"]
    expect(page.locator(".card").first).to_have_class(re.compile("selected"))
    expect(page.locator(".progress-text").first).to_have_text("1 of 4 reviewed")
    expect(page.locator("#towers tr").first).to_contain_text("1 of 3")
    page.reload()
    press(page, "y")
    assert get_totals(page)[:3] == [1, 1, 1]
    press(page, "Control+z", "Control+z")
    assert get_totals(page) == INITIAL_TOTALS


def test_key_acts_once_and_only_on_a_visible_card(open_page, report):
    page = open_page(report)
    page.set_viewport_size(dict(width=1280, height=500))
    press(page, "x")
    assert get_totals(page) == INITIAL_TOTALS
    expect(page.locator(".card.selected")).to_be_in_viewport()
    for _ in range(5):
        page.keyboard.down("c")  # every press but the first has `repeat` set
    page.keyboard.up("c")
    wait_for_images(page)
    page.dblclick("[data-command=reject]")
    assert get_card_statuses(page) == ["confirmed", "rejected", "suspected", "review"]


def test_selection_and_filters_survive_the_viewer_and_a_reload(page):
    page.select_option("[name=tower]", label="T2")
    press(page, "c", "j", "Enter", "PageUp", "Escape")
    expect(page.locator(".card").nth(2)).to_have_class(re.compile("selected"))
    page.reload()
    expect(page.locator("[name=tower]")).to_have_value("=T2")
    press(page, "x")
    assert get_card_statuses(page) == ["confirmed", "suspected", "rejected"]


def test_disagreement_names_both_reviewers_and_stays_open_until_settled(page, open_page, report, tmp_path):
    press(page, "c")
    first = save_verdicts(page, tmp_path / "a.json", "A")
    other = show_cards(open_page(report, viewport=page.viewport_size))  # another profile
    press(other, "x")
    second = save_verdicts(other, tmp_path / "b.json", "B")
    load_verdicts(other, first)
    expect(other.locator(".card").first).to_contain_text(re.compile("Reviewers disagree.*A: defect · B: no defect"))
    expect(other.locator("#disputes")).to_be_visible()
    press(other, "r")
    expect(other.locator(".tile")).to_have_count(3)  # a bulk action cannot settle it
    click_command(other, "close-grid")
    expect(other.locator(".card").first).to_have_class(re.compile("selected"))
    assert apply_verdicts(report.parent, [first, second]).counts["confirmed"] == 0
    press(other, "c")
    assert apply_verdicts(report.parent, [save_verdicts(other, tmp_path / "settled.json")]).counts["confirmed"] == 1
    assert read_findings(tmp_path)[0]["reviewer"] == "B"
    page.reload()
    assert get_totals(page)[0] == 1
    expect(page.locator(".card").first).to_contain_text("B: defect")


def test_saved_file_has_the_verdicts_of_every_tab_and_of_the_previous_version(page, open_page, report, tmp_path):
    review = dict(verdicts=[create_verdict(300, "rejected", "pinned")], reviewed=False, reviewed_time=0, accepted=[])
    key = f"mmtline:1:{compute_sha256(tmp_path / 'flight/T1/a.jpg')}"
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [key, json.dumps(review)])
    page.reload()
    other = show_cards(open_page(report))
    press(show_cards(page), "c")
    press(other, "j", "j", "2")
    expect(page.locator(".card.healthy")).to_have_count(1)
    apply_verdicts(report.parent, [save_verdicts(page, tmp_path / "saved.json")])
    assert [row["status"] for row in read_findings(tmp_path)] == ["confirmed", "suspected", "healthy", "rejected"]


def test_invalid_file_changes_nothing(page, tmp_path):
    incomplete = {key: value for key, value in create_verdict(100).items() if key != "box"}
    load_verdicts(
        page, write_verdicts(tmp_path / "bad.json", {"T2/c.jpg": [create_verdict(10)], "T2/b.jpg": [incomplete]})
    )
    expect(page.locator("#message")).to_contain_text("box is missing")
    page.reload()
    assert get_totals(page) == INITIAL_TOTALS


def test_join_gives_one_defect_and_refuses_other_towers_and_rejected_findings(page, report, tmp_path):
    press(page, "m", "j", "j", "j", "g")
    expect(page.locator("#message")).to_contain_text("cannot be on T2 and T1")
    press(page, "k", "m", "x", "k", "k", "g")
    expect(page.locator("#message")).to_contain_text("no defect")
    press(page, "m", "k", "g")
    assert get_card_statuses(page) == ["confirmed", "confirmed", "rejected", "review"]
    assert (
        get_totals(page)[0]
        == apply_verdicts(report.parent, [save_verdicts(page, tmp_path / "v.json")]).counts["confirmed"]
        == 1
    )
    press(page, "o")
    expect(page.locator("#cards")).not_to_contain_text("joined")
    press(page, "u", "u")
    assert get_card_statuses(page) == ["suspected", "suspected", "rejected", "review"]


def test_both_ends_of_a_bolt_share_a_card(open_page, tmp_path):
    bolts = [
        create_bolt(10, "lost", 0.9),
        create_bolt(40, "unclear", 0.4),
        create_bolt(200, "lost", 0.8),
        create_bolt(230, "lost", 0.7),
    ]
    page = show_cards(open_page(write_flight(tmp_path, {"a.jpg": bolts}).report))
    assert page.locator(".card").evaluate_all("cards => cards.map(card => card.querySelectorAll('rect').length)") == [
        2,
        1,
        1,
    ]
    press(page, "c")
    assert get_totals(page) == [1, 2, 0, 0, 0]
    expect(page.locator(".progress-text").first).to_have_text("1 of 3 reviewed")


def test_grid_reviews_1000_findings_in_60_actions(open_page, tmp_path):
    boxes = [[x, y, x + 8, y + 8] for x, y in itertools.product(range(0, 400, 20), range(0, 200, 20))]
    photos = {
        f"T{index}/a.jpg": [
            create_bolt(0, "lost", 0.99 - (200 * index + rank) / 4000, box=box) for rank, box in enumerate(boxes)
        ]
        for index in range(5)
    }
    defect_ranks = range(7, 1000, 100)
    report = write_flight(tmp_path, photos).report
    page = open_page(report)
    page.evaluate("window.frozenTime = Date.now(); Date.now = () => frozenTime; undefined")
    press(page, "r", "a")
    assert get_totals(page)[1] == 1000  # the page had only just appeared
    expect(page.locator(".tile").last).to_be_in_viewport(ratio=1)
    action_count, first_rank = 1, 0
    while tile_count := page.locator(".tile").count():
        for rank in set(defect_ranks) & set(range(first_rank, first_rank + tile_count)):
            page.locator(".tile .toggle").nth(rank - first_rank).click()
            action_count += 1
        page.evaluate("frozenTime += 1000")
        press(page, "a")
        action_count += 1
        first_rank += tile_count
    assert action_count <= 60
    expect(page.locator("#grid .progress-text")).to_have_text("1,000 of 1,000 reviewed")
    apply_verdicts(report.parent, [save_verdicts(page, tmp_path / "v.json")])
    confirmed = [float(row["no_pin_score"]) for row in read_findings(tmp_path) if row["status"] == "confirmed"]
    assert confirmed == pytest.approx([0.99 - rank / 4000 for rank in defect_ranks])


def test_grid_by_keyboard_keeps_unsure_and_unloaded_tiles_open_and_undoes_a_page(open_page, report):
    for path in (report.parent / "photos").glob("*/*.jpg"):
        if json.loads(path.parent.with_suffix(".json").read_text())["file_name"] == "T1/a.jpg":
            path.unlink()
    page = open_page(report)
    press(page, "r", "ArrowRight", "Space", "ArrowRight", "Space", "Space", "Enter")
    expect(page.locator("#viewer-title")).to_contain_text("T2/c.jpg")
    press(page, "Escape")
    page.wait_for_timeout(550)
    press(page, "a")
    assert get_totals(page)[:3] == [1, 1, 1]
    expect(page.locator("#grid-done")).to_contain_text("2 findings were kept open")
    press(page, "u")
    assert get_totals(page) == INITIAL_TOTALS
    expect(page.locator(".tile").first).to_have_attribute("data-mark", "defect")


def test_viewer_draws_resizes_and_checks_a_photo(page, report, tmp_path):
    press(page, "Enter", "0", "n", "Escape")
    expect(page.locator("#viewer")).to_be_visible()
    drag_on_stage(page, (30, 70), (36, 74))
    assert get_totals(page) == INITIAL_TOTALS  # resizing is no verdict
    press(page, "c", "n")
    drag_on_stage(page, (300, 120), (330, 150))
    press(page, "1")
    page.mouse.click(*get_screen_point(page, 110, 60))
    press(page, "Backspace")
    page.mouse.click(*get_screen_point(page, 45, 90))
    drag_on_stage(page, (0, 30), (40, 30))
    press(page, "f", "l", "h")
    expect(page.locator("#stage rect").first).to_be_hidden()
    expect(page.locator("#stage-images")).to_have_css("filter", re.compile("shadow-gamma"))
    press(page, "Escape")
    expect(page.locator(".card.confirmed")).to_have_count(2)
    expect(page.locator("#cards")).not_to_contain_text("on plate")

    review = read_verdicts([save_verdicts(page, tmp_path / "v.json")])
    (photo,) = review.photos.values()
    assert [
        (entry.label, entry.box, entry.verdict and entry.verdict.verdict) for entry in review.resolve_objects(photo)
    ] == [
        ("lost", (10, 50, 36, 74), "confirmed"),
        ("lost", (100, 50, 120, 70), "removed"),
        ("plain", (200, 50, 220, 70), None),
        ("plate", (40, 30, 60, 90), "relabelled"),
        ("lost", (300, 120, 330, 150), "confirmed"),
    ]
    apply_verdicts(report.parent, [tmp_path / "v.json"])
    assert {
        (row["fitting"], row["photo_checked"]) for row in read_findings(tmp_path) if row["photo"] == "T2/b.jpg"
    } == {("", "yes")}


def test_copied_report_shows_an_original_only_after_its_hash_matches(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "REDUCED_PX", 100)
    write_flight(tmp_path, PHOTOS)
    copy = shutil.move(tmp_path / "out", tmp_path / "copy")
    Image.new("RGB", (400, 200)).save(tmp_path / "flight/T2/c.jpg")
    page = show_cards(open_page(copy / "report.html"))
    assert (
        page.locator(".card .crop img").evaluate_all("images => images.map(image => image.naturalWidth)") == [400] * 4
    )
    press(page, "Enter")
    expect(page.locator("#resolution")).to_contain_text("Reduced copy, at full resolution only around findings")
    page.set_input_files("#original-files", tmp_path / "flight")
    expect(page.locator("#resolution")).to_contain_text("Original")
    press(page, "PageDown")
    expect(page.locator("#message")).to_contain_text("no unchanged original of T2/c.jpg")
    expect(page.locator("#resolution")).to_contain_text("Reduced copy")


def test_keyboard_reaches_every_control(page):
    page.focus("[name=tower]")
    press(page, "ArrowDown", "ArrowDown")
    expect(page.locator("[name=tower]")).to_have_value("=T2")
    page.focus("#save")
    press(page, *["Tab"] * 5, "Enter")
    expect(page.locator("[name=status]")).to_have_value("healthy")
    press(page, "Tab", "Tab", "Enter")
    expect(page.locator("[name=tower]")).to_have_value("=T1")
    page.focus("#cards")
    press(page, "Enter", ",", "Shift+ArrowRight", "n", "ArrowDown", "Enter", "3")
    script = "photos[0].items.map(item => [item.label, getSize(item.box)[0]])"
    assert page.evaluate(script) == [["pinned", 20], ["unclear", 22], ["pinned", 20], ["plain", 70]]


def test_tablet_has_separate_targets_whole_numbers_and_pinch_zoom(open_page, tmp_path):
    crowded = [create_bolt(0, "plain", box=[x, y, x + 8, y + 8]) for x in range(0, 330, 10) for y in range(0, 40, 10)]
    page = show_cards(open_page(write_flight(tmp_path, PHOTOS | {"T3/d.jpg": crowded}).report, **TABLET))
    assert page.evaluate(
        "[document.documentElement, document.querySelector('.scroll')].map(box => box.scrollWidth - box.clientWidth)"
    ) == [0, 0]
    assert page.evaluate("innerWidth") == 820
    confirm, reject = (page.locator(f"[data-command={name}]").bounding_box() for name in ("confirm", "reject"))
    assert min(confirm["height"], reject["x"] - confirm["x"] - confirm["width"]) >= 44
    page.tap("[data-command=confirm]")
    assert get_totals(page)[0] == 1
    page.tap("[data-command=photo]")
    scale = page.evaluate("getStageScale()")
    session = page.context.new_cdp_session(page)
    for kind, offset in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100)):
        points = [dict(x=410 + sign * offset, y=700, id=index) for index, sign in enumerate((-1, 1))]
        session.send("Input.dispatchTouchEvent", dict(type=kind, touchPoints=points))
    session.send("Input.dispatchTouchEvent", dict(type="touchEnd", touchPoints=[]))
    page.wait_for_function("scale => Math.abs(getStageScale() / scale - 2) < 0.05", arg=scale)


def test_page_and_review_give_the_same_work_order(open_page, report, tmp_path):
    earlier = tmp_path / "earlier"
    write_flight(earlier, {"T2/old.jpg": [create_bolt(10, "lost", 0.9), create_bolt(100, "lost", 0.9)]})
    apply_verdicts(
        earlier / "out", [write_verdicts(earlier / "v.json", {"T2/old.jpg": [create_verdict(10), create_verdict(100)]})]
    )
    apply_verdicts(report.parent, previous=earlier / "out")
    page = show_cards(open_page(report))
    press(page, "c", "m", "j", "g", "d")
    page.select_option("[name=severity]", "critical")
    page.fill("[name=position]", "phase B, left")
    page.locator("[name=note]").press_sequentially("rusty")  # U and S are keys of the page
    page.click("#details .primary")
    press(page, "j", "c")
    expect(page.locator(".current-photos button")).to_have_text(["T2/b.jpg", "T2/c.jpg"])
    page.locator("[data-state=open]").first.click()
    page.locator("[data-state=repaired]").last.click()
    page.reload()
    expect(page.locator("#earlier-count")).to_have_text("2 of 2 checked")
    apply_verdicts(report.parent, [save_verdicts(page, tmp_path / "v.json")])
    click_command(page, "work-order")

    standalone = open_page(shutil.move(report.with_name("work-order.html"), tmp_path / "work-order.html"))
    assert page.inner_text(".work-order").split() == standalone.inner_text(".work-order").split()
    assert [" ".join(text.split()) for text in standalone.locator("h3").all_inner_texts()] == [
        "1 T1: Lost pin",
        "2 T2: Lost pin Critical",
        "3 T2: Lost pin on the plate",
        "4 T2: Lost pin",
    ]
    expect(standalone.locator("article").nth(1)).to_contain_text(
        re.compile("phase B, left.*rusty.*2 views · confirmed by A", re.DOTALL)
    )
    for source, paper in ((page, "A4"), (standalone, "Letter")):
        assert source.pdf(format=paper).count(b"/Type /Page\n") == 3  # one tower a sheet, two defects a sheet


def test_long_list_is_rendered_in_pages_and_printed_further(open_page, tmp_path):
    bolts = [create_bolt(0, "lost", 0.9, box=[x, y, x + 8, y + 8]) for x in range(0, 400, 20) for y in range(0, 60, 20)]
    page = open_page(write_flight(tmp_path, {"a.jpg": bolts}).report)
    expect(page.locator(".card")).to_have_count(48)
    page.pdf()
    expect(page.locator(".card")).to_have_count(60)
