"""What all scenarios do on a page."""

from playwright.sync_api import expect

APP = "public/G/app.yaml"


def press(page, name):
    """A button, or a link that looks like one."""
    main = page.locator("main")
    main.get_by_role("button", name=name, exact=True).or_(
        main.get_by_role("link", name=name, exact=True)
    ).first.click()


def sees(page, text):
    expect(page.locator("main")).to_contain_text(text)


def review(page, content):
    page.locator("#content").fill(content)
    press(page, "Review changes")


def changed_lines(page):
    return page.locator(".diff .removed td:last-child, .diff .added td:last-child")


def await_listeners(page, count):
    page.goto(f"/console/rollout?key={APP}")
    sees(page, f"Fetched by {count} of {count}")
