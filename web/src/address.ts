// The query string says which page is shown, and all that is on it.
import { useEffect, useSyncExternalStore } from "react";

function subscribe(changed: () => void): () => void {
  addEventListener("popstate", changed);
  return () => removeEventListener("popstate", changed);
}

export function useAddress(): string {
  return useSyncExternalStore(subscribe, () => location.search);
}

/** Empty values are left out, and the commonest punctuation stays readable. */
export function address(fields: Record<string, string | string[] | null | undefined>): string {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return `?${new URLSearchParams(pairs).toString().replace(/%3A|%2F|%2C|%7E/g, decodeURIComponent)}`;
}

export function go(to: string, how: "push" | "replace" = "push"): void {
  history[`${how}State`](null, "", to === "?" ? location.pathname : to);
  dispatchEvent(new Event("popstate"));
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = title ? `${title} · Backtrail` : "Backtrail";
  }, [title]);
}
