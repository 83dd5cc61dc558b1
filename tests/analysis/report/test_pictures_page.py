"""`explain --html`, as headless Chromium shows it."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from program import DEADLINE, ROOT, TRAINER, run

TAPES = ROOT / "scenarios/tapes"
CHROMIUM = shutil.which("chromium")
MIB = 1 << 20


class Browser:
    """One tab, driven through the DevTools protocol on a pair of pipes."""

    def __init__(self, profile: Path) -> None:
        flags = [
            "--headless",
            "--no-sandbox",  # Containers run as root, and have no user namespaces.
            "--no-first-run",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
        ]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.unread = b""
        self.sent = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}

    def attach(self) -> None:
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate(timeout=DEADLINE)

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], DEADLINE)[0], "Chromium is silent"
            more = os.read(self.process.stdout.fileno(), MIB)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        self.sent += 1
        request = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method: str) -> list[dict[str, Any]]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page: Path, scheme: str = "light", size: tuple[int, int] = (1280, 900)) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=size[0],
            height=size[1],
            deviceScaleFactor=1,
            mobile=False,
        )
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression: str) -> Any:
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return self.value(f"[...document.querySelectorAll('{selector}')].map(e => e.innerText)")

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def press(self, *keys: str) -> None:
        for key in keys:
            code = {"Tab": 9, "Enter": 13}.get(key, 0)
            text = "\r" if key == "Enter" else ""
            for kind in ("keyDown", "keyUp"):
                self.call(
                    "Input.dispatchKeyEvent",
                    type=kind,
                    key=key,
                    text=text,
                    windowsVirtualKeyCode=code,
                )

    def tab_to(self, selector: str) -> None:
        for _ in range(30):
            if self.value(f"document.activeElement.matches('{selector}')"):
                return
            self.press("Tab")
        pytest.fail(f"the keyboard does not reach {selector}")

    def box(self, selector: str) -> dict[str, float]:
        element = f"document.querySelector('{selector}')"
        self.value(f"{element}.scrollIntoView({{block: 'nearest'}})")
        return self.value(f"{element}.getBoundingClientRect().toJSON()")

    def mouse(self, kind: str, x: float, y: float, **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def click(self, selector: str, x: float = 2, y: float = 2) -> None:
        box = self.box(selector)
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, box["x"] + x, box["y"] + y, button="left", clickCount=1)

    def pixels(self, selector: str, color: str) -> int:
        """How many of a canvas have one of the theme's colours."""
        return self.value(f"""{{
            const canvas = document.querySelector('{selector}');
            const hex = getComputedStyle(canvas).getPropertyValue('--{color}');
            const rgba = [1, 3, 5].map(i => parseInt(hex.slice(i, i + 2), 16)).concat(255);
            const wanted = new Uint32Array(Uint8Array.from(rgba).buffer)[0];
            const image = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
            new Uint32Array(image.data.buffer).filter(pixel => pixel === wanted).length;
        }}""")

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


@pytest.fixture(scope="module")
def chromium(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    if CHROMIUM is None:
        pytest.skip("there is no chromium; scripts/setup --python installs it on Debian")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    try:
        browser.attach()
        yield browser
    finally:
        browser.close()


@pytest.fixture
def browser(chromium: Browser) -> Iterator[Browser]:
    """No page may throw, break its own policy, or ask for anything but itself."""
    yield chromium
    assert chromium.seen("Runtime.exceptionThrown") == []
    assert [e for e in chromium.seen("Log.entryAdded") if e["entry"]["level"] == "error"] == []
    assert len(chromium.seen("Network.requestWillBeSent")) == 1


def page_of(tape: Path | str, folder: Path, code: int = 1) -> Path:
    if isinstance(tape, str):
        (folder / "input.tape").write_text(tape)
        tape = folder / "input.tape"
    result = run("explain", tape, "--html", folder / "page.html", errors="replace")
    assert result.returncode == code, result
    return folder / "page.html"


@pytest.fixture(scope="module")
def oom(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The page of a recorded run, in which rank 1 skips a batch alone."""
    folder = tmp_path_factory.mktemp("oom")
    options = ["--sim-gpus", 4, "--sim-memory", "32MiB", "--fault", "oom rank=1 step=3 min=4MiB"]
    result = run("record", "-o", folder / "run", *options, "--", TRAINER, folder / "out")
    assert result.returncode == 124, result
    return page_of(folder / "run", folder)


def in_view(browser: Browser) -> tuple[float, float]:
    return tuple(browser.value("[view.from, view.to]"))


def test_opens_at_the_first_cause(browser: Browser, oom: Path) -> None:
    browser.open(oom)
    assert browser.text("h1").startswith("HANG rank 1 failed to allocate")
    assert browser.texts("#names .culprit b") == ["rank 1"]
    assert "ranks 2-3" in browser.texts("#names b")
    assert browser.text("#details h3").startswith("failed to allocate")
    assert "trainer.cc" in browser.text("#details .frames")
    first, last = in_view(browser)
    assert first < 3 < last
    assert browser.pixels("#lanes", "call0") > 1000
    assert browser.texts("#memory b")[0] == "memory, rank 1"
    assert "of 32 MiB" in browser.text("#memory")
    assert browser.pixels("#memory canvas", "live") > 100
    assert browser.pixels("#memory canvas", "error") > 500


def test_the_keyboard_reaches_everything(browser: Browser, oom: Path) -> None:
    browser.open(oom)
    browser.tab_to("#scroller")
    browser.press("End")
    assert browser.text("#details h3") == "waiting"
    browser.press("ArrowLeft")
    assert "the host did not come back" in browser.text("#details")
    browser.press("ArrowDown")
    assert "for ranks 2-3" in browser.text("#details")
    browser.press("f")
    first, last = in_view(browser)
    browser.press("w", "w")
    near = in_view(browser)
    assert near[1] - near[0] == pytest.approx((last - first) / 4)
    browser.press("d")
    assert in_view(browser)[0] > near[0]
    browser.press("t")
    assert browser.text("#range").endswith("s in view")
    assert browser.pixels("#lanes", "error") > 20
    browser.tab_to(".node.culprit")
    browser.press("Enter")
    assert "not known to have finished" in browser.text("#details")
    browser.tab_to(".use")
    browser.press("Enter")
    assert "latest.ckpt" in browser.text("#details h3")


def test_unfolds_ranks(browser: Browser, oom: Path) -> None:
    browser.open(oom)
    browser.click("#fold")
    assert browser.texts("#names b")[:4] == [f"rank {rank}" for rank in range(4)]


def test_the_mouse_selects_pans_and_zooms(browser: Browser, tmp_path: Path) -> None:
    browser.open(page_of(TAPES / "mismatch.tape", tmp_path))
    assert browser.value("document.getElementById('axis-time').disabled")
    assert "f32[256,512]" in browser.text("#details h3")
    box = browser.box("#lanes")
    browser.click("#lanes", browser.value("view.partOf(1.7)") * box["width"], 12)
    details = browser.text("#details")
    assert details.startswith("all_reduce f32[256,256]")
    assert "train.py:45" in details and "256 KiB" in details and "differs" in details
    whole = in_view(browser)
    x, y, control = box["x"] + 300, box["y"] + 20, 2
    browser.mouse("mouseWheel", x, y, deltaX=0, deltaY=-150, modifiers=control)
    browser.mouse("mousePressed", x, y, button="left", clickCount=1)
    near = in_view(browser)
    assert near[1] - near[0] == pytest.approx((whole[1] - whole[0]) / 2)
    browser.mouse("mouseMoved", x - 80, y, button="left", buttons=1)
    browser.mouse("mouseReleased", x - 80, y, button="left", clickCount=1)
    assert in_view(browser)[0] > near[0]
    assert browser.text("#details") == details
    assert browser.value("document.querySelectorAll('#waits .clash').length") == 2


def test_light_and_dark(browser: Browser, oom: Path) -> None:
    browser.open(oom, "dark")
    background = "getComputedStyle(document.body).backgroundColor"
    dark = browser.value(background), browser.screenshot()
    assert browser.pixels("#lanes", "call0") > 1000
    browser.click("#theme")
    assert dark[0] == "rgb(17, 21, 27)" != browser.value(background)
    assert browser.screenshot() != dark[1]
    assert browser.pixels("#lanes", "call0") > 1000


def test_a_deadlock_is_a_cycle(browser: Browser, tmp_path: Path) -> None:
    browser.open(page_of(TAPES / "deadlock.tape", tmp_path))
    assert [text.splitlines() for text in browser.texts(".node")] == [
        ["ranks 0-1: waiting for rank 2", "in all_reduce f32[256,256] at train.py:45"],
        ["rank 2: waiting for ranks 0-1", "in all_reduce f32[4] in group metrics at train.py:38"],
    ]
    assert browser.value("document.querySelectorAll('#waits .missing').length") == 2


def test_a_long_chain_of_waits_is_kept_near_its_culprit(browser: Browser, tmp_path: Path) -> None:
    chain = "".join(f"rank {n}:\n  recv f32[{n + 1}] peer={n + 1}\n" for n in range(39))
    browser.open(page_of(f"ranks 40\n{chain}rank 39:\n  stall\n", tmp_path))
    assert browser.texts(".node b") == [f"rank {rank}" for rank in range(24, 40)]
    assert browser.text("#waits-notes") == "Left out: 24 more ranks."


def test_only_a_read_during_a_write_is_marked(browser: Browser, tmp_path: Path) -> None:
    tape = """ranks 1
rank 0:
  open a.pt write turn=1
  write a.pt 1MiB turn=2
  write a.pt 1MiB turn=4
  close a.pt turn=5
  barrier
helper early:
  read a.pt 1MiB turn=3
helper late:
  read a.pt 2MiB site=late.py:1 turn=6
"""
    browser.open(page_of(tape, tmp_path))
    assert browser.text("#files h3") == "a.pt 1 read during a write"
    assert len(browser.texts(".use")) == 3
    browser.click(".use.bad")
    assert "the process 'early'" in browser.text("#details")


def test_names_stay_text(browser: Browser, tmp_path: Path) -> None:
    markup = "</script><!--<script>ran=1</script><img src=x onerror=ran=1>@DATA@&lt;"
    odd = r"\xff\xc0\xaf\xed\xa0\x80\x1b\xe2\x80\xae"
    name = f'"{markup}{odd}é"'
    tape = f"""ranks 2
group {name} 0-1
rank 0:
  write {name} 1MiB site={name}
  all_reduce f32[4] group={name} stream={name} site={name}
rank 1:
  exit 1 message={name} site={name}
helper {name}:
  read {name} 1MiB
"""
    browser.open(page_of(tape, tmp_path))
    for part in ("h1", "#facts", "#details", "#waits", "#files h3"):
        assert f"{markup}{odd}é" in browser.text(part), part
    assert markup in browser.text("#names")
    assert browser.value("[typeof ran, document.images.length, document.scripts.length]") == [
        "undefined",
        0,
        2,
    ]


def test_a_thousand_alike_ranks_share_a_lane(browser: Browser, tmp_path: Path) -> None:
    groups = "".join(f"group tp{n} {n * 8}-{n * 8 + 7}\n" for n in range(128))
    layers = "".join(
        f"rank {n * 8}-{n * 8 + 7}:\n  repeat 20:\n    all_gather f16[64] group=tp{n}\n"
        for n in range(128)
    )
    ending = "rank 0-699,701-1023:\n  barrier\nrank 700:\n  sync\n  stall\n"
    page = page_of(f"ranks 1024\n{groups}{layers}{ending}", tmp_path)
    assert page.stat().st_size < 100 << 10
    browser.open(page)
    assert browser.texts("#names b") == ["ranks 0-699,701-1023", "rank 700"]
    assert browser.texts(".node")[0].startswith("ranks 0-699,701-1023: waiting for rank 700")


def test_a_thousand_unlike_ranks_stay_quick(browser: Browser, tmp_path: Path) -> None:
    own = "".join(f"rank {n}:\n  all_reduce f32[8] site=own.py:{n}\n" for n in range(1200))
    steps = "rank 0-1199:\n  repeat 100:\n    all_reduce f32[8]\n    step\n"
    ending = "rank 0-1199:\n  sync\nrank 1190:\n  die\nrank 0-1189,1191-1199:\n  barrier\n"
    page = page_of(f"ranks 1200\n{own}{steps}{ending}", tmp_path)
    assert page.stat().st_size < 12 * MIB
    browser.open(page)
    assert "the lanes of 100 more ranks" in browser.text("#timeline-notes")
    assert browser.texts(".node b") == ["ranks 0-1189,1191-1199", "rank 1190"]
    culprit, lanes = browser.box("#names .culprit"), browser.box("#lanes")
    assert lanes["top"] <= culprit["top"] < lanes["bottom"]
    browser.tab_to("#scroller")
    started = time.monotonic()
    browser.press(*"0wwwadsssf")
    assert time.monotonic() - started < 10


def test_a_long_tape_keeps_its_cause_and_its_end(browser: Browser, tmp_path: Path) -> None:
    steps = "  repeat 30000:\n    alloc x 1MiB\n    all_reduce f32[8]\n    free x\n    step\n"
    spike = "rank 0-2:\n  alloc spike 3GiB\n  free spike\n"
    odd = "rank 0-1:\n  all_reduce f32[8]\nrank 2:\n  all_reduce i32[8] site=odd.py:1\n"
    tape = f"ranks 3\nrank 0-2:\n{steps}{odd}rank 0-2:\n{steps}{spike}rank 0-2:\n{steps}"
    page = page_of(tape, tmp_path)
    assert page.stat().st_size < 4 * MIB
    browser.open(page)
    assert "odd.py:1" in browser.text("#details")
    assert browser.text("#range") == "calls 29997 to 30005"
    # Of each of the two lanes: the init, the calls, the steps, the last wait and the end.
    left_out = 2 * (2 * 90000 + 4 - 20000)
    assert f"Left out: {left_out:,} events" in browser.text("#timeline-notes")
    assert browser.value("Math.max(...CHARTS[0].points.map(point => point.live))") == 3 << 30
    browser.tab_to("#scroller")
    browser.press("End")
    assert "90,001 calls" in browser.text("#details")


def test_long_names_cannot_swell_the_page(browser: Browser, tmp_path: Path) -> None:
    writes = "".join(f'  write "{n}{"<" * 1500}" 1\n' for n in range(1000))
    page = page_of(f"ranks 1\nrank 0:\n{writes}  exit 3 message=last\n", tmp_path)
    assert page.stat().st_size < 5 * MIB
    browser.open(page)
    assert "Left out: the details of" in browser.text("#timeline-notes")
    assert browser.text("#files-notes") == "Left out: 988 more files."
    assert "last" in browser.text("#details")


def test_absent_ranks_and_omitted_calls(browser: Browser, tmp_path: Path) -> None:
    tape = "ranks 3\nrank 0-1:\n  omitted 5000 calls\n  barrier\nrank 2:\n  cut\n"
    browser.open(page_of(tape, tmp_path, code=3))
    assert browser.texts("#names span") == ["waiting", "not on the tape"]
    assert "call\n5000" in browser.text("#details")
    browser.tab_to("#scroller")
    browser.press("Home", "ArrowRight")
    assert browser.text("#details h3") == "5000 calls not on the tape"


def test_imported_dumps_with_only_some_times(browser: Browser, tmp_path: Path) -> None:
    (tmp_path / "dumps").mkdir()
    for rank, calls in enumerate([4, 4, 3]):
        entries = [
            {
                "record_id": n,
                "collective_seq_id": n + 1,
                "process_group": ["0", "default_pg"],
                "profiling_name": "nccl:all_reduce",
                "input_sizes": [[8, 4]],
                "input_dtypes": ["Float"],
                "output_sizes": [[8, 4]],
                "output_dtypes": ["Float"],
                "state": "completed" if n < 3 else "scheduled",
                "retired": n < 3,
                **({"time_created_ns": (n + 1) * 10**9} if rank != 1 else {}),
            }
            for n in range(calls)
        ]
        groups = {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2]"}}
        dump = {"version": "2.4", "pg_config": groups, "entries": entries}
        (tmp_path / f"dumps/rank_{rank}.json").write_text(json.dumps(dump))
    browser.open(page_of(tmp_path / "dumps", tmp_path))
    assert browser.texts(".node")[0].startswith("ranks 0-1: waiting for rank 2")
    browser.click("#fold")
    assert browser.text("#timeline-notes") == ""
    browser.click("#axis-time")
    assert "for lack of a time" in browser.text("#timeline-notes")
    assert browser.pixels("#lanes", "call0") > 20


def test_a_command_with_no_ranks(browser: Browser, tmp_path: Path) -> None:
    assert run("record", "-o", tmp_path / "run", "--", "true").returncode == 0
    browser.open(page_of(tmp_path / "run", tmp_path, code=0))
    assert browser.text("h1").startswith("OK")
    browser.click("#whole")
    browser.click("#axis-time")
    assert "No rank waits" in browser.text("#waits")
