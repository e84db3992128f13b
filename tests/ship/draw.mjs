// Draws digits on the demo page with the mouse. The arguments are the browser, the page's address and a screenshot's file.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, address, path] = process.argv.slice(2);
const arc = (x, y, width, height, from, to) =>
  Array.from({ length: 17 }, (_, i) => Math.PI * (from + ((to - from) * i) / 16))
    .map((angle) => [x + width * Math.cos(angle), y + height * Math.sin(angle)]);
const DRAWINGS = [
  [0, [arc(140, 140, 55, 95, 0, 2)]],
  [1, [[[60, 30], [58, 150]]]],
  [2, [[...arc(135, 95, 45, 50, -0.9, 0.15), [95, 235], [200, 235]]]],
  [4, [[[140, 40], [80, 170], [205, 165]], [[170, 95], [150, 245]]]],
  [6, [[[160, 40], [105, 110], ...arc(143, 190, 50, 47, 1, -1)]]],
  [7, [[[85, 50], [195, 50], [120, 240]], [[100, 145], [200, 145]]]],
  [3, [[...arc(130, 90, 52, 46, -0.8, 0.5), ...arc(130, 186, 62, 50, -0.5, 0.8)]]],
];

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  const page = await browser.newPage({ viewport: { width: 760, height: 540 } });
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error));
  page.on("console", (message) => complaints.push(message.text()));
  await page.goto(address);
  await page.getByText("reads it as you draw").waitFor();
  const pad = await page.locator("#pad").boundingBox();
  for (const [digit, strokes] of DRAWINGS) {
    await page.getByRole("button", { name: "Clear" }).click();
    assert.equal(await page.locator("#digit").textContent(), "?");
    for (const stroke of strokes) {
      for (const [i, [x, y]] of stroke.entries()) {
        await page.mouse.move(pad.x + x, pad.y + y);
        if (i === 0) await page.mouse.down();
      }
      await page.mouse.up();
    }
    await page.screenshot({ path });
    assert.equal(await page.locator("#digit").textContent(), String(digit));
  }
  assert.deepEqual(complaints, []);

  await page.route("**/digits.wasm", (route) => route.fulfill({ status: 404 }));
  await page.reload();
  await page.getByText(/did not load.*404/).waitFor();
} finally {
  await browser.close();
}
