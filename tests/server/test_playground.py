import os

from playwright.sync_api import expect, sync_playwright
from programs import installed
from samples import CIVIL, FINE, RUDE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_the_playground_in_a_browser(serve, guarded):
    client, problems = serve(guarded(lambda _: f"<b>{FINE}</b>")), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=installed("chromium"), args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.goto(client.url)
        page.get_by_label("Message", exact=True).fill(f"Hi 😀 <i>there</i>. {RUDE}")
        page.get_by_role("button", name="Filter").click()
        expect(page.locator(".action")).to_have_text("rephrase", timeout=60_000)
        expect(page.locator("mark")).to_have_text(RUDE)
        expect(page.locator("del")).to_have_text(", you stupid moron")
        page.get_by_label("Your message").fill(RUDE)
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".bot")).to_have_text(f"<b>{FINE}</b>", timeout=60_000)
        expect(page.locator("#transcript")).to_contain_text(f"the model saw: {CIVIL}")
        assert not page.locator("main b, main i").count()
        assert not problems
