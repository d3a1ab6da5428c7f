// Loads investigations and links to them. An investigation is a saved view of a trace, with
// analysts' notes.

import { api, unwrap } from "./api/client";
import type { Investigation } from "./api/types";
import { parseView, viewUrl } from "./trace/view";

export function fetchInvestigation(id: string): Promise<Investigation> {
  return unwrap(api.GET("/api/v1/investigations/{id}", { params: { path: { id } } }));
}

/** Returns the URL of the investigation's saved view, with the Case panel open. */
export function investigationUrl({ id, query }: Investigation): string {
  return viewUrl({ ...parseView(query), case: id, panel: "case" });
}
