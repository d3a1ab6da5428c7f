import type { ReactNode } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";

/** Renders outside the page. Text goes through the DOM, so it cannot become markup. */
export function markup(content: ReactNode, write: (holder: HTMLElement) => string): string {
  const holder = document.createElement("div");
  const root = createRoot(holder);
  flushSync(() => root.render(content));
  const text = write(holder);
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
