"""What pages show of a failing cluster, and of awkward text."""

import os
import re
import signal

from playwright.sync_api import expect
from steps import APP, press, sees


def watching_nodes_die(stage):
    stage.put({APP: "a: 1\n"})
    page = stage.visitor()
    page.get_by_role("link", name="Cluster").click()
    sees(page, "3 / 3")
    expect(page.locator("#most-changed")).to_contain_text(APP)
    leader, own, other = stage.nodes
    os.kill(leader["pid"], signal.SIGKILL)
    expect(page.locator("#members tr", has_text=leader["name"])).to_contain_text("down")
    expect(page.locator("#members .badge", has_text="leader")).to_have_count(1)
    expect(page.locator("#banner")).to_be_empty()
    os.kill(other["pid"], signal.SIGKILL)
    expect(page.locator("#banner")).to_contain_text("This node has no quorum")
    page.goto("/")
    expect(page.locator("#banner")).to_contain_text("This node has no quorum")
    page.get_by_role("link", name="Cluster").click()
    sees(page, "1 / 3")
    os.kill(own["pid"], signal.SIGKILL)
    expect(page.locator("#offline")).to_be_visible()


def reading_hostile_text_in_a_narrow_window(stage):
    attack = "</textarea></pre>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
    key = f"public/G/{'long' * 60}.html"
    stage.put({f"public/G/{number}": "x" for number in range(120)})
    revision = stage.put({key: attack}, message=attack, author=attack[:60])
    stage.api("POST", "/canary", {"key": key, "content": attack * 2, "audience": {"labels": [f"a={attack}"]}})
    stage.api("POST", "/namespaces", id="dev", name=attack, description=attack)
    page = stage.visitor(viewport={"width": 360, "height": 700})
    press(page, "Next")
    press(page, "Next")
    expect(page.locator("tbody tr")).to_have_count(21)
    for path in [
        "/console/?page=3",
        f"/console/?content={attack}",
        *(
            f"/console/{name}?key={key}"
            for name in ["config", "edit", "history", "rollout", "promote-canary"]
        ),
        f"/console/diff?old={key}&new={key}@canary",
        f"/console/release?revision={revision}",
        f"/console/rollback?to={key}@{revision}",
        f"/console/config?key={attack}",
        f"/console/password?user={attack}",
        "/console/namespace?id=dev&exists=true",
        *(
            f"/console/{name}"
            for name in ["namespaces", "compare", "import", "export", "cluster", "accounts"]
        ),
    ]:
        assert page.goto(path).status == (400 if f"key={attack}" in path else 200), path
        assert page.locator("main img, body script").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    for path in ["namespaces", f"history?key={key}", f"rollout?key={key}", f"config?key={key}"]:
        page.goto(f"/console/{path}")
        sees(page, attack)

    page.goto("/console/?namespace=public")
    page.get_by_label("Namespace").press("ArrowDown")
    expect(page.get_by_label("Namespace")).to_be_focused()
    press(page, "Search")
    expect(page).to_have_url(re.compile("namespace=dev"))
