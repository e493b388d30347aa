"""Imports, exports and the comparison of namespaces."""

import io
import re
import zipfile

from playwright.sync_api import expect
from steps import APP, changed_lines, press, sees


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return {"name": "export.zip", "mimeType": "application/zip", "buffer": archive.getvalue()}


def importing_and_exporting(stage):
    def upload(files):
        page.get_by_label("File").set_input_files(zipped(files))
        press(page, "Preview")

    def outcomes():
        return page.locator("#result tbody .badge")

    stage.put({APP: "a: 1\n", "dev/G/app.yaml": "a: 2\n"})
    page = stage.visitor()
    page.goto("/console/import")
    files = {"G/app.yaml": "a: 2\n", "G/new.json": "{}", ".DS_Store": "x"}
    upload({**files, "G/bad.json": "{"})
    expect(outcomes()).to_have_text(
        ["is refused", "will be created", "exists, will be skipped", "no config, ignored"]
    )
    sees(page, "line 1")
    expect(page.locator("[name=confirmed]")).to_have_count(0)

    page.goto("/console/compare?left=public&right=dev")
    press(page, "app.yaml")
    expect(changed_lines(page)).to_have_text(["a: 1", "a: 2"])

    page.goto("/console/import")
    page.get_by_label("Configs that exist").select_option("overwrite")
    upload(files)
    expect(outcomes()).to_have_text(["will be overwritten", "will be created", "no config, ignored"])
    assert stage.get("public/G/new.json") is None
    stage.put({APP: "a: unseen\n"})
    page.get_by_label("Message").fill("from staging")
    press(page, "Import 2 configs")
    sees(page, "has changed since the preview")
    assert (stage.get(APP), stage.get("public/G/new.json")) == ("a: unseen\n", None)
    press(page, "Preview")
    expect(outcomes()).to_have_count(3)
    stage.api("POST", "/releases", {"changes": [{"key": APP, "remove": True}]})
    press(page, "Import 2 configs")
    sees(page, "has changed since the preview")
    assert stage.get(APP) is None
    press(page, "Preview")
    page.get_by_label("Message").press("Enter")
    expect(outcomes()).to_have_text(["imported", "imported", "no config, ignored"])
    assert stage.api("GET", "/config", key=APP)["message"] == "from staging"

    page.goto("/console/compare?left=public&right=dev")
    expect(page.locator("tbody tr")).to_have_text([re.compile("new.json.*only in public")])
    page.goto("/console/export?namespace=public&data_id=.json")
    with page.expect_download() as download:
        press(page, "Download 1 config")
    assert zipfile.ZipFile(download.value.path()).namelist() == ["G/new.json", ".metadata.yml"]

    stage.publish_as_nacos("public/G/new.json", "{}", type="text", desc="noted since")
    page.goto("/console/import")
    page.get_by_label("Configs that exist").select_option("overwrite")
    page.get_by_label("File").set_input_files(download.value.path())
    press(page, "Preview")
    expect(outcomes()).to_have_text(["same content"])
    expect(page.locator("#result tbody .sides")).to_have_text(
        ["Type text → json", "Description noted since → —"]
    )


def importing_without_the_script(stage):
    def send(file, policy, button):
        page.get_by_label("File").set_input_files(file)
        page.get_by_label("Configs that exist").select_option(policy)
        press(page, button)

    stage.put({APP: "a: 1\n"})
    page = stage.visitor(java_script_enabled=False)
    page.goto("/console/import")
    file = zipped({"G/app.yaml": "a: 2\n", "G/large": "x" * (2 << 20)})
    for other_file, policy in [(file, "overwrite"), (zipped({"G/large": "other"}), "skip")]:
        send(file, "skip", "Preview")
        sees(page, "The changes to 1 config are not shown")
        send(other_file, policy, "Import 1 config")
        sees(page, "not those of the preview")
        assert (stage.get(APP), stage.get("public/G/large")) == ("a: 1\n", None)
    send(file, "overwrite", "Preview")
    send(file, "overwrite", "Import 2 configs")
    sees(page, "Imported 2 configs")
    assert stage.get(APP) == "a: 2\n"
