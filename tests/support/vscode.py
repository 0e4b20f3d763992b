"""Real VS Code, as code-server, with the packaged extension, in Chromium."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
from playwright.sync_api import expect

from support.browser import chromium
from support.driving import wait_for
from support.hosts import ORIGINAL_ENVIRONMENT, SYSTEM_PATH, require

CLIENT = Path(__file__).parents[2] / "vscode-client"
PATIENCE_MS = 60_000
COPY_IMAGE = """(bytes) => {
  const png = new Blob([new Uint8Array(bytes)], { type: "image/png" });
  return navigator.clipboard.write([new ClipboardItem({ [png.type]: png })]);
}"""
MARKED_LINES = """() => {
  const top = (element) => element.getBoundingClientRect().top;
  const all = (selector) => [...document.querySelectorAll(`.editor-instance ${selector}`)]
    .filter((element) => element.checkVisibility({ visibilityProperty: true }))
    .sort((one, other) => top(one) - top(other));
  const textAt = (mark) => all(".view-line").find((line) => top(line) >= top(mark))?.textContent.replace(/\\s/g, " ");
  return [all(".codelens-decoration").map(textAt), all(".view-overlays [class*=TextEditorDecorationType]").map(textAt)];
}"""
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "extensions.autoCheckUpdates": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "typescript.disableAutomaticTypeAcquisition": True,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def code_server(folder, *arguments):
    """Its command line. The program is a script for the Node that is installed beside it."""
    program = Path(require("code-server", "micromamba install -c conda-forge code-server")).resolve()
    settings = [f"PATH={program.parent}:{SYSTEM_PATH}", "EXTENSIONS_GALLERY={}"]
    return ["env", *settings, program, "--extensions-dir", folder / "extensions", *arguments]


def install_extension(folder):
    node = require("node", "apt install npm")
    if not (CLIENT / "node_modules").is_dir():
        subprocess.run([require("npm", "apt install npm"), "ci"], cwd=CLIENT, env=ORIGINAL_ENVIRONMENT, check=True)
    environment = {"HOME": str(folder), "PATH": SYSTEM_PATH}
    subprocess.run([node, CLIENT / "build.mjs", folder / "loop.vsix"], env=environment, check=True)
    subprocess.run(code_server(folder, "--install-extension", folder / "loop.vsix"), env=environment, check=True)


@contextmanager
def running_vscode(installed, home, project, settings):
    (home / "code/User").mkdir(parents=True)
    (home / "code/User/settings.json").write_text(json.dumps(SETTINGS | settings))
    log = home / "code/log"
    switches = ("telemetry", "update-check", "workspace-trust", "proxy", "getting-started-override")
    command = code_server(installed, "--user-data-dir", home / "code", "--auth", "none", "--bind-addr", "127.0.0.1:0")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *(f"--disable-{name}" for name in switches)],
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with chromium() as browser:
            wait_for(lambda: "listening on http" in log.read_text(), 60)
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.set_default_timeout(PATIENCE_MS)
            expect.set_options(timeout=PATIENCE_MS)
            address = re.search(r"listening on (http\S+)", log.read_text())[1]
            page.goto(f"{address}?folder={quote(str(project))}")
            window = Window(page, process)
            try:
                expect(window.status).to_be_visible()
                expect(window.status).not_to_contain_text("starting")
                yield window
            finally:
                page.screenshot(path=home / "last.png")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Window:
    def __init__(self, page, process):
        self.page = page
        self._process = process
        self.chat = page.frame_locator("iframe.webview.ready[src*='loop.loop']").frame_locator("#active-frame")
        self.composer = self.chat.locator("#composer")
        self.transcript = self.chat.locator("#transcript")
        self.status = page.locator("[id='loop.loop.loop.status']")
        self.notifications = page.locator(".notifications-toasts")
        self.tab = page.locator(".tab.active")
        self.text = page.locator(".editor-instance > .monaco-editor .view-lines")
        self.diff = page.locator(".editor-instance .monaco-diff-editor")
        self.lenses = page.locator(".codelens-decoration")
        self.changes = self.chat.locator(".changes")
        self.attached = self.chat.locator(".composer .chip")
        self.input = page.locator(".quick-input-widget input[type=text]")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def pick(self, typed, shown):
        self.page.locator(".command-center-center").click()
        self.input.fill(typed)
        self.page.locator(".quick-input-list .monaco-list-row", has_text=shown).first.click()

    def run(self, command):
        self.pick(f">{command}", command)

    def open(self, name):
        self.pick(name, name)
        expect(self.tab).to_contain_text(name)

    def type_at(self, line, text):
        """Types at the end of a line, which counts from 1."""
        self.text.click(position={"x": 400, "y": 5})
        self.press("Control+Home", *["ArrowDown"] * (line - 1), "End")
        self.page.keyboard.type(text, delay=20)

    def shows_marks(self, lenses, tinted):
        """Waits until the lines with these texts, and no others, have a code lens above them and are tinted."""
        with suppress(AssertionError):
            wait_for(lambda: self.page.evaluate(MARKED_LINES) == [lenses, tinted])
        assert self.page.evaluate(MARKED_LINES) == [lenses, tinted]

    def fill_in(self, text):
        """VS Code's own input box."""
        self.input.fill(text)
        self.input.press("Enter")

    def action(self, name):
        """A button in the editor's title bar."""
        return self.page.locator(".editor-actions").get_by_role("button", name=name)

    def open_chat(self):
        self.status.click()
        expect(self.transcript).to_be_attached()
        expect(self.status).to_contain_text(re.compile("ask|auto|plan"))

    def leave_chat(self):
        self.press("Control+Alt+j")
        expect(self.page.locator(".editor-instance .monaco-editor.focused")).to_be_visible()

    def send(self, text):
        self.composer.fill(text)
        self.composer.press("Enter")

    def ask(self, text, answer):
        self.send(text)
        self.sees(answer)

    def sees(self, answer):
        """And the turn's end."""
        expect(self.transcript).to_contain_text(answer)
        expect(self.chat.locator("#stop")).to_be_hidden()

    def copy_image(self, path):
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page.evaluate(COPY_IMAGE, list(path.read_bytes()))

    def drop_on_chat(self, path):
        """As a drag from another program, which VS Code sees too."""
        box = self.transcript.bounding_box()
        devtools = self.page.context.new_cdp_session(self.page)
        drag = {
            "x": box["x"] + 50,
            "y": box["y"] + 50,
            "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1},
        }
        for stage in ("dragEnter", "dragOver", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": stage, **drag})
            self.page.wait_for_timeout(300)

    def server(self):
        """The `loop lsp` that this window started."""
        children = psutil.Process(self._process.pid).children(recursive=True)
        return next(child for child in children if child.status() != "zombie" and child.cmdline()[-1:] == ["lsp"])
