"""History, rollbacks and canaries."""

from playwright.sync_api import expect
from stage import Application
from steps import APP, await_listeners, changed_lines, press, review, sees


def reading_long_histories_and_diffs(stage):
    first = stage.put({APP: "a: 1\n" * 3000 + "b"}, validate=False)
    for number in range(60):
        stage.put({APP: f"a: {number}\n"})
    last = stage.put({APP: "a: 2\n" * 2600}, validate=False)
    page = stage.visitor()
    page.goto(f"/console/history?key={APP}")
    page.get_by_label("from revision").fill(str(first))
    page.get_by_label("to revision").fill(str(last))
    page.keyboard.press("Enter")
    sees(page, "leaves out: 501 removed, 100 added")
    expect(page.locator(".diff .added")).to_have_count(2500)

    stage.publish_as_nacos(APP, "a: 2\n", type="text")
    page.goto(f"/console/rollback?to={APP}@{last}")
    sees(page, "Type text → yaml")
    page.goto(f"/console/rollback?to={APP}")
    sees(page, "a rollback needs a revision")
    page.goto(f"/console/edit?source={APP}")
    page.get_by_label("Data ID").fill("copy.yaml")
    review(page, "a: [")
    sees(page, "The syntax is wrong")


def rolling_back(stage):
    for content in ["a: 1\n", "a: 2\n"]:
        stage.put({APP: content})
    release = stage.put({APP: "a: 3\n", "public/G/new": "x"})
    page = stage.visitor()
    page.goto(f"/console/history?key={APP}")
    page.locator("[name=old]").last.check()
    press(page, "Compare A with B")
    expect(changed_lines(page)).to_have_text(["a: 1", "a: 3"])

    page.goto(f"/console/history?key={APP}")
    press(page, f"Revision {release}")
    press(page, "Roll back this release")
    expect(changed_lines(page)).to_have_text(["a: 3", "a: 2", "x∎"])
    press(page, "Roll back")
    sees(page, "Rolled back.")
    assert (stage.get(APP), stage.get("public/G/new")) == ("a: 2\n", None)

    page.goto(f"/console/config?key={APP}")
    press(page, "Delete")
    sees(page, "Delete this config?")
    assert stage.get(APP) == "a: 2\n"
    press(page, "Delete")
    sees(page, "Deleted.")
    assert stage.get(APP) is None
    page.get_by_role("link", name="Restore this").last.click()
    expect(changed_lines(page)).to_have_text(["a: 1"])
    press(page, "Roll back")
    sees(page, "Rolled back.")
    assert stage.get(APP) == "a: 1\n"

    press(page, "Roll back to this")
    sees(page, "Roll back to revision")
    stage.put({APP: "a: unseen\n"})
    press(page, "Roll back")
    sees(page, "not what the write expects")


def running_a_canary(stage):
    stage.put({APP: "a: 1\n"})
    early, late = (Application(stage, stage.nodes[n], {"zone": zone}) for n, zone in [(0, "a"), (2, "b")])
    page = stage.visitor()
    await_listeners(page, 2)

    def start(content):
        page.goto(f"/console/edit?key={APP}")
        review(page, content)
        page.get_by_text("Or try it on some clients first").click()
        page.get_by_label("labels").fill("zone=a")
        page.keyboard.press("Enter")
        sees(page, "The canary has started.")
        early.hears(content)
        expect(page.locator("#listeners .badge", has_text="canary")).to_have_count(1)
        assert stage.get(APP) == "a: 1\n"

    start("a: bad\n")
    press(page, "Abort")
    sees(page, "Abort this canary?")
    press(page, "Abort")
    early.hears("a: 1\n")

    start("a: 2\n")
    page.get_by_label("percentage").fill("100")
    press(page, "Widen")
    late.hears("a: 2\n")
    expect(page.locator("#audience")).to_contain_text("zone=a or 100% of all clients")
    expect(page.locator("#listeners .badge", has_text="canary")).to_have_count(2)
    press(page, "Promote")
    expect(changed_lines(page)).to_have_text(["a: 1", "a: 2"])
    sees(page, "0 clients will get this change. The canary has reached 2 clients already.")
    press(page, "Promote")
    sees(page, "No canary is running")
    assert stage.get(APP) == "a: 2\n"
