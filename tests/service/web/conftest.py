import pytest

from testkit.runners.browser import chromium


@pytest.fixture
def tab():
    """It proves at the end that no script failed or broke the policy, or asked another host."""
    faults, hosts = [], set()
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: hosts.add(request.url.split(":")[1]))
        yield page
    assert not faults and hosts == {"//127.0.0.1"}
