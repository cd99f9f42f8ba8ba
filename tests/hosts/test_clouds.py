"""The real Claude Code, set up for each cloud, in front of the scripted provider."""

import pytest

from tests.hosts.scenarios import CODE, SMALL, call, recall, turn
from tests.hosts.test_installed import Installed, InstalledClaude
from tests.support import aws
from tests.support.host import sent_text
from tests.support.provider import Reply
from tests.support.provider.clouds import AWS_REGION
from unabridged.store.events import ErrorEvent

pytestmark = pytest.mark.hosts

FILES = 7
# Each cloud's name in CLAUDE_CODE_USE_NAME, the variable for its URL, and how that URL ends.
BEDROCK = "BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", ""
CLOUDS = {
    "bedrock-bearer": (*BEDROCK, {"AWS_BEARER_TOKEN_BEDROCK": "dummy"}),
    "bedrock-sigv4": (*BEDROCK, aws.VARIABLES),
    "bedrock-profile": (*BEDROCK, {"AWS_PROFILE": "work"}),
    "mantle-sigv4": ("MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/anthropic", aws.VARIABLES),
    "vertex": (
        *("VERTEX", "ANTHROPIC_VERTEX_BASE_URL", "/v1"),
        {
            "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
            "CLOUD_ML_REGION": "europe-west1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "garden",
        },
    ),
    "foundry": (
        *("FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", "/anthropic"),
        {"ANTHROPIC_FOUNDRY_API_KEY": "dummy", "ANTHROPIC_FOUNDRY_RESOURCE": "shed"},
    ),
}
SIGNERS = {"bedrock-sigv4": aws.KEY, "mantle-sigv4": aws.KEY, "bedrock-profile": aws.OTHER_KEY}


def claude_on(cloud, bench):
    driver, (name, url, ending, variables) = InstalledClaude(bench), CLOUDS[cloud]
    del bench.environment["ANTHROPIC_BASE_URL"], bench.environment["ANTHROPIC_API_KEY"]
    bench.environment |= {f"CLAUDE_CODE_USE_{name}": "1", url: bench.upstream + ending, **variables}
    if cloud == "bedrock-profile":
        bench.write(".aws/credentials", aws.profile("work"))
        bench.write(".aws/config", f"[profile work]\nregion = {AWS_REGION}\n")
    else:
        bench.environment["AWS_REGION"] = AWS_REGION
    return driver


def outgrows_and_recalls(driver, cloud, last_read=lambda step: step, **how):
    seen = {}
    *reads, last = [call(driver.shell(f"cat bed{number}.txt")) for number in range(FILES)]
    requests = turn(driver, [*reads, last_read(last), *recall(driver, seen)], "Read them", **how)
    assert "bed 1\n" not in sent_text(requests[FILES])
    assert "<checkpoint>" in sent_text(requests[FILES])
    assert CODE in seen["expand"]
    assert {each.signed_by for each in requests} == {SIGNERS.get(cloud)}
    assert sum(each.thinking_dropped for each in requests) == 0
    store = driver.bench.store()
    (session,) = store.sessions()
    assert not store.events(session.id, ErrorEvent)
    assert "claude" in session.last_turn.model
    assert "Read them" in store.content(session.id, 1, 1).text


@pytest.mark.parametrize(
    "cloud",
    [
        pytest.param(name, marks=pytest.mark.main_scenario) if name == "bedrock-sigv4" else name
        for name in CLOUDS
    ],
)
def test_under_run(make_bench, cloud):
    outgrows_and_recalls(claude_on(cloud, make_bench("claude")), cloud, options=SMALL)


@pytest.mark.parametrize("cloud", ["bedrock-sigv4", "bedrock-profile", "vertex", "foundry"])
def test_installed_and_through_a_crash_of_the_service(make_bench, cloud):
    bench = make_bench("claude")
    host = Installed("claude", bench, claude_on(cloud, bench))
    host.configure('budget = "2k"')
    assert "is set up" in host.install()

    def with_a_crash(step):
        stop = f"kill -9 {host.daemons()[0]}; "
        (read,) = step.calls
        return Reply(calls=[host.driver.shell(stop + read.arguments["command"])])

    outgrows_and_recalls(host.driver, cloud, lambda step: lambda _: with_a_crash(step))
    saved = b"".join(file.read_bytes() for file in host.service.folder.rglob("*") if file.is_file())
    assert b"dummy-secret" not in saved
    host.ours("uninstall", "--yes")
