// For dashboard.py. Each line of input is an address and a selector.
// The reply is how many milliseconds it took until that appeared, and until the view had stopped loading.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu"] });
const page = await browser.newPage();
for await (const line of createInterface({ input: process.stdin })) {
  const [address, selector] = line.split(" ");
  await page.goto("about:blank");
  const started = performance.now();
  await page.goto(address, { waitUntil: "commit" });
  await page.waitForFunction((wanted) => globalThis.document.querySelector(wanted), selector);
  const appeared = performance.now();
  await page.waitForFunction(() => !/Still (looking|counting)/.test(globalThis.document.body.textContent));
  console.log(appeared - started, performance.now() - started);
}
await browser.close();
