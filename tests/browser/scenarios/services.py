"""An operator's work on services."""

from playwright.sync_api import expect
from steps import press, sees

KEY = "public/DEFAULT_GROUP/db"


def row(page, address):
    return page.locator("tbody tr", has_text=address)


def taking_an_instance_out_of_rotation(stage):
    page = stage.visitor()
    page.get_by_role("link", name="Services").click()
    sees(page, "No services here yet")
    press(page, "New service")
    page.get_by_label("Name").fill("db")
    press(page, "Create")
    for address in ["192.0.2.1:5432", "192.0.2.2:5432"]:
        page.get_by_label("Address").fill(address)
        press(page, "Register")
        expect(row(page, address)).to_contain_text("healthy")

    row(page, "192.0.2.2").get_by_label("Weight").fill("0.5")
    row(page, "192.0.2.2").get_by_role("button", name="Set", exact=True).click()
    expect(row(page, "192.0.2.2")).to_contain_text("Reset")
    row(page, "192.0.2.1").get_by_role("button", name="Disable").click()
    expect(row(page, "192.0.2.1")).to_contain_text("disabled")
    row(page, "192.0.2.2").get_by_role("button", name="Disable").click()
    sees(page, "calls to this service will fail")
    press(page, "Cancel")
    instances = stage.api("GET", "/service", key=KEY)["instances"]
    assert [(one["enabled"], one["weight"]) for one in instances] == [(False, 1), (True, 0.5)]

    stage.api("PUT", "/instance/health", service=KEY, address="192.0.2.2:5432", healthy="false")
    expect(row(page, "192.0.2.2")).to_contain_text("unhealthy")
    press(page, "History")
    expect(page.locator("tbody tr", has_text="disabled")).to_contain_text("nacos changed it")
    press(page, "Settings")
    page.get_by_label("Protect threshold").fill("0.3")
    press(page, "Save")
    sees(page, "Saved")
    assert stage.api("GET", "/service", key=KEY)["protect_threshold"] == 0.3


def reading_a_hostile_service_in_a_narrow_window(stage):
    attack = "\"'><img/src=x/onerror=alert(1)><script>alert(2)</script>"
    key = f"public/G/{attack}{'long' * 60}"
    stage.api("POST", "/service", {"key": key, "metadata": {attack: attack}})
    stage.api("POST", "/instance", {"service": key, "address": "<b>:1", "metadata": {attack: attack}})
    page = stage.visitor(viewport={"width": 360, "height": 700})
    page.goto("/console/services")
    page.locator("tbody a").click()
    for tab in ["Instances", "Subscribers", "History", "Settings"]:
        press(page, tab)
        sees(page, attack)
        assert page.locator("main img, main b, body script").count() == 0, tab
        assert page.evaluate("document.documentElement.scrollWidth") == 360, tab
