import asyncio
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import fastapi
import pytest
from conftest import PATIENCE, Proxy, Server, eventually
from fastapi.testclient import TestClient

import sluice
from sluice.fastapi import RateLimit

LLM = [("key:1", "llm")]


@pytest.fixture
def client(proxy: Proxy) -> Iterator[sluice.Client]:
    with sluice.Client([proxy.address], timeout=PATIENCE) as client:
        yield client


def test_take_peek_and_wait(client: sluice.Client) -> None:
    assert client.take("é\r\n\ud800", "2/h") == sluice.Decision(True, 2, 1, 0, 1800)
    assert client.peek("é\r\n\ud800", "2/h").remaining == 1
    assert client.take("k", "2/h", cost=3).wait == math.inf
    assert client.take("k", "1/h") and not client.take("k", "1/h")
    with pytest.raises(sluice.Denied):
        client.wait("k", "1/h", timeout=PATIENCE)
    with pytest.raises(sluice.Denied, match="however long it waits"):
        client.wait("k", "1/h", cost=2)
    assert all(client.wait("quick", "1/50ms") for _ in range(3))


def test_mistakes_are_errors(client: sluice.Client) -> None:
    with pytest.raises(sluice.SluiceError, match="invalid rule"):
        client.take("k", "2/fortnight", on_failure="open")
    with pytest.raises(ValueError, match="cost must be a whole number"):
        client.take("k", "2/h", cost=-1)
    with pytest.raises(ValueError, match="HOST:PORT"):
        sluice.Client(["redis://localhost:6379"])
    client.close()
    with pytest.raises(sluice.SluiceError, match="closed"):
        client.take("k", "2/h")


def test_plans(client: sluice.Client) -> None:
    assert client.check("key:1", "llm", costs={"tokens": 1000})
    assert client.check("key:1", "llm", costs={"tokens": 500}).name == "tpm"
    for _ in range(2):
        assert client.grant("key:1", "llm", "tpm", 600, id="payment").limits["tpm"].credits == 600
    assert client.check("key:1", "llm", costs={"tokens": 500})
    anchor = datetime(2027, 1, 31, tzinfo=UTC)
    assert client.assign("key:1", "llm", plan="pro", anchor=anchor).limits["rpm"].limit == 600
    assert client.assignments("llm") == [sluice.Assignment("key:1", "pro", False, {}, anchor, None)]
    client.block("key:1", "llm", math.inf)
    assert client.usage("key:1", "llm").blocked == math.inf
    assert not client.peek_policy("key:1", "llm")


def test_a_reservation_settles_however_its_block_ends(client: sluice.Client) -> None:
    with pytest.raises(KeyError), client.reservation(LLM, costs={"tokens": 900}) as reservation:
        assert client.reserve(LLM).denied_by == ("key:1", "llm", "streams")
        with pytest.raises(sluice.Denied), client.reservation(LLM):
            pytest.fail("a denied block has run")
        reservation.costs["tokens"] = 100
        raise KeyError
    assert client.usage("key:1", "llm").limits["tpm"].used == 100
    with pytest.raises(ValueError, match="tokens"), client.reservation(LLM) as reservation:
        reservation.costs["tokens"] = -1
    assert client.usage("key:1", "llm").limits["streams"].used == 0


def test_a_reservation_outlasts_an_outage(client: sluice.Client, proxy: Proxy, server: Server) -> None:
    with client.reservation(LLM, costs={"tokens": 900}):
        proxy.refuses = True
    alone = client.reserve(LLM, costs={"tokens": 900})
    assert (alone.source, alone.denied_by) == ("local", ("key:1", "llm", "tpm"))
    proxy.refuses = False
    with sluice.Client(server.address, timeout=PATIENCE) as other:
        eventually(lambda: other.usage("key:1", "llm").limits["streams"].used == 0)


def test_a_reservation_in_an_outage_is_charged_its_actual_cost(client: sluice.Client, proxy: Proxy) -> None:
    client.peek("k", "9/d")
    proxy.refuses = True
    client.peek("k", "9/d")
    with sluice.Client(proxy.address, timeout=PATIENCE) as late:
        clients = {"informed": client, "late": late}
        for key, each in clients.items():
            with each.reservation([(key, "llm")], costs={"tokens": 200}) as reservation:
                reservation.costs["tokens"] = 50
            for is_open in True, False:
                ticket = each.reserve([(key, "llm")], costs={"tokens": 200}, id="request-1").ticket
                assert each.settle(ticket, {"tokens": 600}) == is_open
        proxy.refuses = False
        eventually(lambda: not any(each.peek("k", "9/d").degraded for each in clients.values()))
        for key, each in clients.items():
            each.peek_policy(key, "llm")
            assert each.usage(key, "llm").limits["tpm"].used == 650, key


def test_a_share_bounds_what_one_process_admits_in_an_outage(server: Server) -> None:
    with sluice.Client(server.address, timeout=PATIENCE, share=0.1) as client:
        assert client.take("seen", "1000/d", cost=600).remaining == 400
        server.kill()
        assert [client.take(key, "1000/d").remaining for key in ("seen", "unseen")] == [39, 99]


def test_a_cancelled_reservation_settles(server: Server) -> None:
    async def cancel() -> None:
        async with sluice.AsyncClient(server.address, timeout=PATIENCE) as client:
            with pytest.raises(TimeoutError):
                async with client.reservation(LLM), asyncio.timeout(0):
                    await asyncio.Event().wait()
            assert (await client.usage("key:1", "llm")).limits["streams"].used == 0

    asyncio.run(cancel())


@pytest.mark.parametrize("blocking", [True, False])
def test_a_call_that_may_have_run_is_sent_again_only_with_an_id(
    client: sluice.Client, proxy: Proxy, blocking: bool
) -> None:
    other = sluice.AsyncClient(proxy.address, timeout=PATIENCE)
    for key, id, source in ("a", None, "local"), ("b", "request-1", "server"):
        proxy.loses_reply_to = b"RL.TAKE"
        decision = client.take(key, "9/d", id=id) if blocking else asyncio.run(other.take(key, "9/d", id=id))
        assert decision.source == source
        assert client.peek(key, "9/d").remaining == 8
    assert proxy.count(b"RL.TAKE") == 3


def test_a_call_with_an_id_is_charged_once_however_an_outage_meets_it(
    client: sluice.Client, proxy: Proxy, server: Server
) -> None:
    def take(key: str) -> sluice.Decision:
        return client.take(key, "9/d", id="request-1")

    def end_outage() -> None:
        proxy.refuses = False
        eventually(lambda: not client.peek("k", "9/d").degraded)

    proxy.loses_reply_to, proxy.refuses_after_loss = b"RL.TAKE", True
    assert take("ran").source == "local"
    assert [take("unsent").remaining for _ in range(2)] == [8, 8]
    end_outage()
    proxy.refuses = True
    assert take("lost").source == "local"
    end_outage()
    assert take("unsent")
    client.close()
    with sluice.Client(server.address, timeout=PATIENCE) as other:
        assert [other.peek(key, "9/d").remaining for key in ("ran", "unsent", "lost")] == [8, 8, 8]


def test_a_report_that_may_have_run_is_not_repeated_once_its_id_is_forgotten(
    client: sluice.Client, proxy: Proxy, monkeypatch: pytest.MonkeyPatch
) -> None:
    proxy.refuses = True
    assert client.take("k", "9/d").source == "local"
    (debt,) = client._calls._session.fallback.debts.values()
    proxy.loses_reply_to, proxy.refuses_after_loss, proxy.refuses = b"RL.ADJUST", True, False
    eventually(lambda: debt.report_until < math.inf)
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 55)
    proxy.refuses = False
    eventually(lambda: not client.peek("k", "9/d").degraded)
    assert client.peek("k", "9/d").remaining == 8
    assert proxy.count(b"RL.ADJUST") == 1


def test_calls_share_a_write(proxy: Proxy) -> None:
    async def burst() -> None:
        async with sluice.AsyncClient(proxy.address, timeout=PATIENCE) as client:
            await client.peek("k", "9/d")
            await asyncio.gather(*(client.take("k", "9/d") for _ in range(64)))

    asyncio.run(burst())
    assert max(write.count(b"RL.TAKE") for write in proxy.writes) == 64


def test_a_long_denial_is_remembered(client: sluice.Client) -> None:
    eventually(lambda: client.take("k", "1/d").source == "memory")
    assert client.take("k", "1/d", id="request-1").source == "server"
    eventually(lambda: client.take("k", "1/d").source == "server")


def test_a_busy_event_loop_is_no_outage(server: Server) -> None:
    async def stall() -> None:
        async with sluice.AsyncClient(server.address, timeout=1) as client:
            await client.peek("k", "9/d")
            asyncio.get_running_loop().call_soon(time.sleep, 1.5)
            assert not (await client.take("k", "9/d")).degraded

    asyncio.run(stall())


def test_the_breaker_opens_on_silence_and_closes_again(server: Server) -> None:
    with sluice.Client(server.address, on_failure="closed") as client:
        eventually(lambda: client.take("k", "1000/s"))
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        outages = [client.take("k", "1000/s").outage for _ in range(3)]
        assert [outage and outage.code for outage in outages] == ["SILENT", "UNSENT", "UNSENT"]
        server.process.send_signal(signal.SIGCONT)
        eventually(lambda: client.take("k", "1000/s"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_has_its_own_connection(server: Server) -> None:
    with sluice.Client(server.address, timeout=PATIENCE) as client:
        client.take("parent", "1000/365d")
        child = os.fork()
        key, limit = ("parent", 1000) if child else ("child", 2000)
        answered = all(client.take(key, f"{limit}/365d").limit == limit for _ in range(200))
        if not child:
            os._exit(not answered)
        assert answered and os.waitpid(child, 0)[1] == 0


def test_users_and_tls(start_server: Callable[..., Server], tmp_path: Path) -> None:
    cert, key, users = (str(tmp_path / name) for name in ("cert.pem", "key.pem", "users.yaml"))
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    Path(users).write_text("users: {web: {role: decide, password: secret}}")
    address = start_server("--tls-cert", cert, "--tls-key", key, "--users-file", users).address
    good = sluice.ClientOptions(username="web", password="secret", tls=sluice.TLS(cert), timeout=PATIENCE)
    takes: list[Callable[[sluice.ClientOptions], sluice.Decision]] = [
        lambda options: sluice.Client(address, **options).take("k", "9/d"),
        lambda options: asyncio.run(sluice.AsyncClient(address, **options).take("k", "9/d")),
    ]
    for take in takes:
        assert take(good).source == "server"
        with pytest.raises(sluice.SluiceError, match="invalid username-password"):
            take(good | {"password": "wrong"})
        with pytest.raises(sluice.SluiceError, match="certificate verify failed"):
            take(good | {"tls": sluice.TLS()})


def test_the_fastapi_dependency(server: Server) -> None:
    app, client = fastapi.FastAPI(), sluice.AsyncClient(server.address, timeout=PATIENCE)

    @app.get("/login")
    def login(decision: Annotated[sluice.Decision, fastapi.Depends(RateLimit(client, rule="1/h"))]) -> int:
        return decision.limit

    # Outside a with block, this client runs each request in a new event loop.
    first, second = (TestClient(app).get("/login") for _ in range(2))
    assert (first.json(), first.headers["RateLimit"]) == (1, '"1-h";a=0;w=3600')
    assert second.status_code == 429 and "Retry-After" in second.headers
