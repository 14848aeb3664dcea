"""Loads `safechat serve` from a second process, and int8 toxic-bert behind a plain handler."""

import asyncio
import itertools
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
from programs import free_port, running

from safechat.data.registry import evaluation_rows

SECONDS = 10


def distinct(*corpora):
    """No text is sent twice, since the judge remembers what it has read."""
    return list(dict.fromkeys(row.text for name in corpora for row in evaluation_rows(name)))


async def post(client, text, path="/v1/check"):
    started = time.perf_counter()
    async with client.post(path, json={"text": text}) as response:
        await response.read()
        return response.status, time.perf_counter() - started


async def closed_loop(client, texts, clients, seconds=SECONDS):
    results, started, texts = [], time.perf_counter(), iter(texts)

    async def one_client():
        for text in texts:
            results.append(await post(client, text))
            if time.perf_counter() - started > seconds:
                return

    await asyncio.gather(*(one_client() for _ in range(clients)))
    assert {status for status, _ in results} == {200}
    return len(results) / (time.perf_counter() - started), latency(results)


async def open_loop(client, texts, rate, seconds):
    tasks, started = [], time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        due = itertools.islice(texts, max(0, min(int(elapsed * rate) - len(tasks), 200)))
        tasks += [asyncio.create_task(post(client, text)) for text in due]
        await asyncio.sleep(0.005)
    return await asyncio.gather(*tasks), len(tasks) / seconds


def latency(results):
    return f"median {1000 * statistics.median(taken for _, taken in results):.0f} ms"


def megabytes(process):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        // 1024
    )


def session(port):
    return aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", connector=aiohttp.TCPConnector(limit=0)
    )


async def main():
    chat, port = distinct("goemotions"), free_port()
    peer, theirs = Path(__file__).with_name("int8_peer.py"), {}
    for handler in ("plain", "tuned"):
        with running(sys.executable, peer, port, handler, port=port):
            async with session(port) as client:
                await closed_loop(client, chat[-100:], 32)
                theirs[handler], wait = await closed_loop(client, chat, 32)
        print(f"int8 toxic-bert, {handler}, 32 clients: {theirs[handler]:.0f} requests/s, {wait}")
    with running(sys.executable, "-m", "safechat", "serve", "--port", port, port=port) as process:
        async with session(port) as client:
            while (await post(client, "ready?"))[0] != 200:
                await asyncio.sleep(0.1)
            await closed_loop(client, chat[-100:], 32)  # to warm up
            ours, wait = await closed_loop(client, chat, 32)
            ratios = ", ".join(f"{ours / rate:.2f}x {name}" for name, rate in theirs.items())
            print(f"safechat, 32 clients: {ours:.0f} requests/s ({ratios}), {wait}")
            await under_strain(client, ours)
            await memory(client, process, chat)


async def under_strain(client, capacity):
    others = iter(distinct("clinc150"))
    print("one client:", (await closed_loop(client, others, 1, 2))[1])
    huge = asyncio.create_task(post(client, " ".join(distinct("edos"))[:100_000]))
    print("one client, beside a huge text:", (await closed_loop(client, others, 1, 2))[1])
    print(f"the 100,000 characters: {(await huge)[1]:.1f} s")
    flood = (f"{text} {n}" for n, text in enumerate(itertools.cycle(distinct("goemotions"))))
    results, offered = await open_loop(client, flood, 10 * capacity, 5)
    for status, count in Counter(status for status, _ in results).items():
        wait = latency([result for result in results if result[0] == status])
        print(f"at {offered / capacity:.1f}x capacity: {count} answered {status}, {wait}")
    print("afterwards, one client:", (await closed_loop(client, others, 1, 2))[1])


async def memory(client, process, chat):
    # One text in five is new, which is enough to fill the judge's cache and keep it turning over.
    texts = (f"ok {n}" if n % 5 == 0 else chat[n % 50] for n in itertools.count())
    sizes = []
    for _ in range(5):
        await closed_loop(client, itertools.islice(texts, 20_000), 32, 600)
        sizes.append(megabytes(process))
    print("MB after each 20,000 requests:", sizes)


if __name__ == "__main__":
    asyncio.run(main())
