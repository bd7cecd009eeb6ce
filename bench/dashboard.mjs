// For dashboard.py. Each line of input is an address and a selector. The reply is how many milliseconds it took to appear.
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
  console.log(performance.now() - started);
}
await browser.close();
