// Helpers that turn React elements into the text of a file, and offer a file for download.

import type { ReactNode } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";

/**
 * Renders elements outside the page, and serializes the result. Recorded text passes through the
 * DOM, so it cannot become markup.
 */
export function renderToMarkup(
  content: ReactNode,
  serialize: (container: HTMLElement) => string,
): string {
  const container = document.createElement("div");
  const root = createRoot(container);
  flushSync(() => root.render(content));
  const text = serialize(container);
  root.unmount();
  return text;
}

export function download(blob: Blob, name: string): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
