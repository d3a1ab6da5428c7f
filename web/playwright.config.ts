// Configures Playwright to run the tests and the benchmark in the system's Chromium.

import { execSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

const executablePath =
  process.env.CHROMIUM ??
  execSync("command -v chromium chromium-browser || command -v google-chrome")
    .toString()
    .split("\n")[0];

export default defineConfig({
  projects: [
    { name: "tests", testDir: "tests", timeout: 120_000 },
    { name: "bench", testDir: "bench", timeout: 900_000 },
  ],
  outputDir: "../target/playwright",
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  expect: { timeout: 20_000 },
  use: {
    // This is the space that a browser leaves for the page on a small laptop's screen.
    viewport: { width: 1366, height: 680 },
    // An offset with a half hour shows whether local times are converted properly.
    timezoneId: "Asia/Kolkata",
    actionTimeout: 20_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath,
      args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"],
    },
  },
});
