// Client-side navigation. The URL's query string names the page and holds all of its state, so any
// view can be shared as a link.

import { useEffect, useSyncExternalStore } from "react";

function subscribe(onChange: () => void): () => void {
  addEventListener("popstate", onChange);
  return () => removeEventListener("popstate", onChange);
}

/** Returns the current query string, and renders the component again when it changes. */
export function useQueryString(): string {
  return useSyncExternalStore(subscribe, () => location.search);
}

/**
 * Builds a query string, with its leading `?`. Empty values are left out, and the most common
 * punctuation is not escaped, so that paths and times stay readable.
 */
export function toQueryString(
  params: Record<string, string | string[] | null | undefined>,
): string {
  const pairs = Object.entries(params).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return `?${new URLSearchParams(pairs).toString().replace(/%3A|%2F|%2C|%7E/g, decodeURIComponent)}`;
}

/** Whether a navigation adds an entry to the browser's history or replaces the current one. */
export type HistoryMode = "push" | "replace";

/** Goes to a query string without loading the page again. A lone `?` leads to the home page. */
export function navigate(url: string, mode: HistoryMode = "push"): void {
  history[`${mode}State`](null, "", url === "?" ? location.pathname : url);
  dispatchEvent(new Event("popstate"));
}

/** Sets the title of the browser's tab. */
export function useTitle(title: string): void {
  useEffect(() => {
    document.title = title ? `${title} · Backtrail` : "Backtrail";
  }, [title]);
}
