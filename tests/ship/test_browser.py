"""The demo page, in headless Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from user import HERE, TOOLS


def test_drawn_digits_are_read(user):
    user.use_rust_for("wasm32")
    (user.folder / "node_modules").symlink_to(TOOLS / "node/node_modules")
    user.follow("wasm.md")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=user.folder / "web")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, screenshot = f"http://127.0.0.1:{server.server_port}/", user.folder / "page.png"
        try:
            user.shell(f'cp {HERE}/draw.mjs . && node draw.mjs "$(command -v chromium)" {address} {screenshot}')
        finally:
            server.shutdown()
    print(f"the page as it looked: {screenshot}")
